pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)
add_compile_definitions(TEST_DATA="${CMAKE_CURRENT_SOURCE_DIR}/data")

# bloomery_tests(label folder libraries...): one cmocka program for each test_*.c in a folder.
function(bloomery_tests label folder)
  file(GLOB programs CONFIGURE_DEPENDS ${folder}/test_*.c)
  foreach(source ${programs})
    get_filename_component(name ${source} NAME_WE)
    add_executable(${name} ${source})
    target_link_libraries(${name} ${ARGN} PkgConfig::CMOCKA)
    add_test(NAME ${name} COMMAND ${name})
    set_tests_properties(${name} PROPERTIES LABELS ${label} TIMEOUT 300)
  endforeach()
endfunction()

bloomery_module(filter_test_support unit/filters/support filters PkgConfig::CMOCKA)
bloomery_tests(filters unit/filters filter_test_support)
