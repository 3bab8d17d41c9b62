# One libFuzzer program for each fuzz_*.c; scripts/fuzz builds and runs them.
file(GLOB targets CONFIGURE_DEPENDS fuzz_*.c)
foreach(source ${targets})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} test_support)
  target_link_options(${name} PRIVATE -fsanitize=fuzzer)
endforeach()
