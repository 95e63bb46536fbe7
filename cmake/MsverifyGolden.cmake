# msverify_add_golden_tests(<golden file> [PREFIX <text>] [RUNNER <runner>] [WORKING_DIRECTORY <directory>]
#                           [ARGS <flag>...] [PROPERTIES <name> <value>...])
#
# Makes each case of the file a CTest test, which runs `msverify golden check --only`. The cases are listed whenever
# CTest starts, so the build may make the file, and recording it anew needs no new configuration.
include_guard(GLOBAL)
cmake_policy(PUSH)
cmake_policy(VERSION 3.21...3.25)

# Appends the text to a variable as one quoted argument. Lists would split it at each semicolon.
function(_msverify_append_argument variable text)
  string(REGEX REPLACE "([\\\\\"$])" "\\\\\\1" text "${text}")
  set(${variable} "${${variable}} \"${text}\"" PARENT_SCOPE)
endfunction()

function(msverify_add_golden_tests golden)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "PREFIX;RUNNER;WORKING_DIRECTORY" "ARGS;PROPERTIES")
  if(DEFINED arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "msverify_add_golden_tests: not expected here: ${arg_UNPARSED_ARGUMENTS}")
  endif()
  if(TARGET msverify::msverify)
    set(program msverify::msverify)
  elseif(TARGET msverify)
    set(program msverify)
  else()
    message(FATAL_ERROR "msverify_add_golden_tests needs the target msverify::msverify, from find_package(msverify)")
  endif()
  cmake_path(ABSOLUTE_PATH golden)
  cmake_path(GET golden STEM LAST_ONLY prefix)
  string(APPEND prefix "/")
  if(DEFINED arg_PREFIX)
    set(prefix "${arg_PREFIX}")
  endif()
  if(NOT DEFINED arg_WORKING_DIRECTORY)
    set(arg_WORKING_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
  endif()
  cmake_path(ABSOLUTE_PATH arg_WORKING_DIRECTORY BASE_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")

  set(flags "")
  if(DEFINED arg_RUNNER)
    _msverify_append_argument(flags "--runner=${arg_RUNNER}")
  endif()
  foreach(flag IN LISTS arg_ARGS)
    _msverify_append_argument(flags "${flag}")
  endforeach()
  set(properties WORKING_DIRECTORY)
  _msverify_append_argument(properties "${arg_WORKING_DIRECTORY}")
  foreach(property IN LISTS arg_PROPERTIES)
    _msverify_append_argument(properties "${property}")
  endforeach()

  set(script "include(")
  _msverify_append_argument(script "${CMAKE_CURRENT_FUNCTION_LIST_FILE}")
  string(APPEND script ")\n_msverify_discover_cases([==[$<TARGET_FILE:${program}>]==]")
  foreach(name IN ITEMS golden prefix flags properties)
    set(quoted "")
    _msverify_append_argument(quoted "${${name}}")
    string(REPLACE "$<" "$<1:$><" quoted "${quoted}")
    string(APPEND script "${quoted}")
  endforeach()
  string(APPEND script ")\n")

  # The program's path may depend on the configuration, which only `ctest -C` settles.
  string(SHA1 digest "${script}")
  set(stem "${CMAKE_CURRENT_BINARY_DIR}/msverify-golden-${digest}")
  get_property(has_configurations GLOBAL PROPERTY GENERATOR_IS_MULTI_CONFIG)
  if(has_configurations)
    file(GENERATE OUTPUT "${stem}-$<LOWER_CASE:$<CONFIG>>.cmake" CONTENT "${script}")
    set(script "string(TOLOWER \"\${CTEST_CONFIGURATION_TYPE}\" configuration)
if(NOT EXISTS \"${stem}-\${configuration}.cmake\")
  message(FATAL_ERROR \"The golden tests need a configuration, as in ctest -C Release\")
endif()
include(\"${stem}-\${configuration}.cmake\")\n")
  endif()
  file(GENERATE OUTPUT "${stem}.cmake" CONTENT "${script}")
  set_property(DIRECTORY APPEND PROPERTY TEST_INCLUDE_FILES "${stem}.cmake")
endfunction()

# Runs in CTest. `flags` and `properties` are arguments, already quoted.
function(_msverify_discover_cases program golden prefix flags properties)
  execute_process(COMMAND "${program}" golden list "${golden}" --json - OUTPUT_VARIABLE listing ERROR_QUIET)

  # string(JSON) would parse the whole listing for each case, so the names are cut out by their indentation. What a
  # list takes for its own syntax is first written as JSON's escapes.
  string(REPLACE ";" "\\u003b" listing "${listing}")
  string(REPLACE "[" "\\u005b" listing "${listing}")
  string(REPLACE "]" "\\u005d" listing "${listing}")
  string(REGEX MATCHALL "\n      \"name\": \"[^\n]*\"" members "${listing}")
  if(members STREQUAL "")
    # A suite must not vanish in silence. This test fails, and prints why.
    add_test("${prefix}(cannot be listed)" "${program}" golden list "${golden}")
    cmake_language(EVAL CODE "set_tests_properties(\"\${prefix}(cannot be listed)\" PROPERTIES ${properties}
                                                   FAIL_REGULAR_EXPRESSION .)")
  endif()
  foreach(member IN LISTS members)
    string(JSON name GET "{${member}}" name)
    cmake_language(EVAL CODE "
      add_test(\"\${prefix}\${name}\" \"\${program}\" golden check \"\${golden}\" \"--only=\${name}\" ${flags})
      set_tests_properties(\"\${prefix}\${name}\" PROPERTIES ${properties})")
  endforeach()
endfunction()

cmake_policy(POP)
