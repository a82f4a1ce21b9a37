add_test(NAME access COMMAND ${NUMPY_PYTHON} -m pytest -q -rs -p no:cacheprovider
                             ${CMAKE_CURRENT_SOURCE_DIR})
set_tests_properties(access PROPERTIES ENVIRONMENT RANKD_BIN=${CMAKE_RUNTIME_OUTPUT_DIRECTORY}
                                       TIMEOUT 900)
