"""What the snapshot and write log tests share."""

import resource

from harness import ServerTest, wait_until

SNAPSHOT, LOCK = "bloomery.snapshot", "bloomery.lock"
VERSION_OFFSET, FILE_HEADER, RECORD_HEADER = 8, 52, 20
BATCH, MARK = 3, 7


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.name != LOCK}


def logs_of(server):
    return sorted(server.dir.glob("*.wal"))


def records_of(log):
    """The type, start and end of each whole record, up to the zeros that are written ahead."""
    data, start = log.read_bytes(), FILE_HEADER
    while start + RECORD_HEADER <= len(data) and data[start]:
        end = start + RECORD_HEADER + int.from_bytes(data[start + 1 : start + 8], "little")
        yield data[start], start, end
        start = end


def batches_of(log):
    return [(start, end) for kind, start, end in records_of(log) if kind == BATCH]


def overwrite(path, offset, data):
    with open(path, "r+b") as file:
        file.seek(offset)
        file.write(data)


def flip(path, offset):
    overwrite(path, offset, bytes([path.read_bytes()[offset] ^ 1]))


def limit_file_size(server, size=resource.RLIM_INFINITY):
    """Writes past `size` fail in the kernel, part-way, as they do on a full disk."""
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))


def wait_for_info(client, **wanted):
    wait_until(lambda: wanted.items() <= client.info("persistence").items(), str(wanted))


class StorageTest(ServerTest):
    def serve(self, *args):
        server = self.start(*args)
        return server, self.connect(server)

    def crash(self, server, *extra):
        server.kill()
        return self.connect(server.start(*extra))

    def assert_refused_untouched(self, server, *words):
        before = contents(server.dir)
        said = server.start_fails()
        for word in words:
            self.assertIn(word, said)
        self.assertEqual(contents(server.dir), before)
