# Compiler settings shared by every target.
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

find_package(PkgConfig REQUIRED)
include_directories(${PROJECT_SOURCE_DIR})
add_compile_definitions(_GNU_SOURCE BLOOMERY_VERSION="${PROJECT_VERSION}")
# Fused multiply-add would make filter sizes differ between CPUs.
add_compile_options(-ffp-contract=off -Wall -Wextra -Wshadow -Wstrict-prototypes
                    -Wmissing-prototypes -Wformat=2 -Wvla -Wundef -Wpointer-arith
                    -Wno-missing-field-initializers)
if(BLOOMERY_STRICT)
  add_compile_options(-Werror)
endif()
if(BLOOMERY_SANITIZE)
  add_compile_options(-fsanitize=${BLOOMERY_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${BLOOMERY_SANITIZE})
endif()
if(BLOOMERY_FUZZ)
  add_compile_options(-fsanitize=fuzzer-no-link)
endif()

# bloomery_module(name folder libraries...): one static library from the C files under a folder.
function(bloomery_module name folder)
  file(GLOB_RECURSE files CONFIGURE_DEPENDS ${folder}/*.c ${folder}/*.h)
  add_library(${name} STATIC ${files})
  target_link_libraries(${name} PUBLIC ${ARGN})
endfunction()
