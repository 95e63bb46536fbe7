# CPack runs this on the staged files, to put them where and how Debian wants them.
set(share "${CPACK_TEMPORARY_DIRECTORY}/usr/share")
file(GLOB pages "${share}/man/man1/*.1")
execute_process(COMMAND gzip --best --no-name ${pages} COMMAND_ERROR_IS_FATAL ANY)
file(RENAME "${share}/zsh/site-functions" "${share}/zsh/vendor-completions")

file(REMOVE "${share}/doc/msverify/LICENSE")
file(WRITE "${share}/doc/msverify/copyright"
"Copyright the msverify maintainers.

Licensed under the Apache License 2.0: see /usr/share/common-licenses/Apache-2.0.
The folder licences/ has those of the libraries that are compiled in.
")
