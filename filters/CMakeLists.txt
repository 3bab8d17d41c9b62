pkg_check_modules(XXHASH REQUIRED IMPORTED_TARGET GLOBAL libxxhash)
bloomery_module(filters . PkgConfig::XXHASH m)
# The same code goes into libbloomery, which must hold machine code that can be loaded anywhere.
set_target_properties(filters PROPERTIES POSITION_INDEPENDENT_CODE ON
                                         INTERPROCEDURAL_OPTIMIZATION OFF)
target_compile_options(filters PRIVATE -fno-semantic-interposition)

# One object in which only the public functions are global, so that not even the static library
# can clash with a program's names.
add_custom_command(
  OUTPUT public.o
  COMMAND ${CMAKE_LINKER} -r -o public.o --whole-archive $<TARGET_FILE:filters>
  COMMAND ${CMAKE_OBJCOPY} --wildcard --keep-global-symbol=bloomery_* public.o
  DEPENDS filters
  VERBATIM)
add_custom_target(bloomery_public_object DEPENDS public.o)

foreach(type static shared)
  string(TOUPPER ${type} keyword)
  add_library(bloomery_${type} ${keyword} ${CMAKE_CURRENT_BINARY_DIR}/public.o)
  add_dependencies(bloomery_${type} bloomery_public_object)
  set_target_properties(bloomery_${type} PROPERTIES OUTPUT_NAME bloomery EXPORT_NAME ${type}
                                                    LINKER_LANGUAGE C)
  target_include_directories(bloomery_${type}
                             INTERFACE $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
  target_link_libraries(bloomery_${type} PRIVATE m)
endforeach()
set_target_properties(bloomery_shared PROPERTIES VERSION ${PROJECT_VERSION}
                                                 SOVERSION ${PROJECT_VERSION_MAJOR})

# Both descriptions find the library relative to themselves, so an installed copy can be moved.
file(RELATIVE_PATH pc_to_prefix ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_PREFIX})
file(RELATIVE_PATH prefix_to_include ${CMAKE_INSTALL_PREFIX} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(library/bloomery.pc.in bloomery.pc @ONLY)
include(CMakePackageConfigHelpers)
write_basic_package_version_file(BloomeryConfigVersion.cmake COMPATIBILITY SameMajorVersion)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/Bloomery)
install(TARGETS bloomery_static bloomery_shared EXPORT Bloomery
        ARCHIVE COMPONENT library LIBRARY COMPONENT library)
install(FILES library/bloomery.h TYPE INCLUDE COMPONENT library)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/bloomery.pc
        DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig COMPONENT library)
install(EXPORT Bloomery FILE BloomeryConfig.cmake NAMESPACE Bloomery::
        DESTINATION ${package_folder} COMPONENT library)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/BloomeryConfigVersion.cmake
        DESTINATION ${package_folder} COMPONENT library)
