# Each folder links only those below it.
bloomery_module(base base filters protocol PkgConfig::UV Threads::Threads)
bloomery_module(config config base)
bloomery_module(keyspace keyspace config)
bloomery_module(commands commands keyspace persistence PkgConfig::OPENSSL)
bloomery_module(scripting scripting commands PkgConfig::LUAJIT)
bloomery_module(storage storage commands persistence)
bloomery_module(net net storage PkgConfig::OPENSSL)
