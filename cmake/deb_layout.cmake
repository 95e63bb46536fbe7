# CPack runs this on the staged files, to put them where and how Debian wants them.
set(share "${CPACK_TEMPORARY_DIRECTORY}/usr/share")
set(doc "${share}/doc/msverify")
string(TIMESTAMP year "%Y" UTC)
string(TIMESTAMP now "%a, %d %b %Y %H:%M:%S +0000" UTC)

file(REMOVE "${doc}/LICENSE")
file(WRITE "${doc}/copyright" "Copyright ${year} the msverify maintainers.

Licensed under the Apache License 2.0: see /usr/share/common-licenses/Apache-2.0.
The folder licences/ has those of the libraries that are compiled in.
")
file(WRITE "${doc}/changelog" "msverify (${CPACK_PACKAGE_VERSION}) unstable; urgency=medium

  * Built from the source tree, whose commits record the changes.

 -- ${CPACK_PACKAGE_CONTACT}  ${now}
")

file(GLOB pages "${share}/man/man1/*.1")
execute_process(COMMAND gzip --best --no-name "${doc}/changelog" ${pages} COMMAND_ERROR_IS_FATAL ANY)
file(RENAME "${share}/zsh/site-functions" "${share}/zsh/vendor-completions")
