# Each folder links only those below it.
bloomery_module(base base filters protocol PkgConfig::UV Threads::Threads)
bloomery_module(config config base)
bloomery_module(keyspace keyspace config)
bloomery_module(commands commands keyspace persistence PkgConfig::OPENSSL)
bloomery_module(scripting scripting commands PkgConfig::LUAJIT)
bloomery_module(storage storage commands persistence)
bloomery_module(replication replication storage)
bloomery_module(net net replication PkgConfig::OPENSSL)

add_executable(bloomery main.c)
target_link_libraries(bloomery net scripting)
set_target_properties(bloomery PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
install(TARGETS bloomery RUNTIME DESTINATION ${CMAKE_INSTALL_BINDIR})
