pkg_check_modules(XXHASH REQUIRED IMPORTED_TARGET GLOBAL libxxhash)
bloomery_module(filters . PkgConfig::XXHASH m)
