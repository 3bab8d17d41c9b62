find_package(Threads REQUIRED)
pkg_check_modules(UV REQUIRED IMPORTED_TARGET GLOBAL libuv>=1.42)
pkg_check_modules(OPENSSL REQUIRED IMPORTED_TARGET GLOBAL openssl)
pkg_check_modules(LUAJIT REQUIRED IMPORTED_TARGET GLOBAL luajit)
pkg_check_modules(LZF REQUIRED IMPORTED_TARGET GLOBAL liblzf)
pkg_check_modules(HIREDIS REQUIRED IMPORTED_TARGET GLOBAL hiredis)
pkg_check_modules(ZLIB REQUIRED IMPORTED_TARGET GLOBAL zlib)
find_library(CSV_LIBRARY csv REQUIRED) # libcsv has no pkg-config file.
# Sanitizers replace the allocator with their own.
if(NOT BLOOMERY_SANITIZE)
  pkg_check_modules(JEMALLOC REQUIRED IMPORTED_TARGET GLOBAL jemalloc>=5.2)
endif()
