file(GLOB load_sources CONFIGURE_DEPENDS load/*.c)
add_executable(bloomery-load ${load_sources})
set_target_properties(bloomery-load PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/micro/filters.c)
  add_executable(bloomery-microbench micro/filters.c)
  target_link_libraries(bloomery-microbench filters)
  set_target_properties(bloomery-microbench PROPERTIES RUNTIME_OUTPUT_DIRECTORY
                                                       ${PROJECT_BINARY_DIR})
endif()
