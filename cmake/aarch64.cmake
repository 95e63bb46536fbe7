# A toolchain file for scripts/test-aarch64, which unpacks Debian's arm64 libraries into CMAKE_SYSROOT.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_C_COMPILER aarch64-linux-gnu-gcc)
set(CMAKE_CXX_COMPILER aarch64-linux-gnu-g++)

set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_PACKAGE ONLY)

# Unpacking runs no update-alternatives, so OpenBLAS stays in the folder of its variant.
set(libraries "${CMAKE_SYSROOT}/usr/lib/aarch64-linux-gnu")
set(ENV{PKG_CONFIG_SYSROOT_DIR} "${CMAKE_SYSROOT}")
set(ENV{PKG_CONFIG_LIBDIR}
  "${libraries}/pkgconfig:${libraries}/openblas-pthread/pkgconfig:${CMAKE_SYSROOT}/usr/share/pkgconfig")

# The Neoverse N1 has NEON and no SVE, as the Kunpeng 920 of Ascend servers does.
set(CMAKE_CROSSCOMPILING_EMULATOR
  qemu-aarch64 -cpu neoverse-n1 -L "${CMAKE_SYSROOT}" -E "LD_LIBRARY_PATH=${libraries}/openblas-pthread")
