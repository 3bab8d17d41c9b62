# A project of its own, which tests/integration/test_library.py builds against an installed copy.
cmake_minimum_required(VERSION 3.18)
project(example LANGUAGES C)

find_package(Bloomery 1.0 REQUIRED)
foreach(type shared static)
  add_executable(example-${type} example.c)
  target_link_libraries(example-${type} Bloomery::${type})
endforeach()
