bloomery_module(persistence . PkgConfig::XXHASH PkgConfig::LZF)
