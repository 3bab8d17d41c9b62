"""What bloomery-tool's load and query make of tables, padded lines and gzip."""

import csv
import gzip
import io
import random

from tool_support import FAILED, USAGE, ToolTest, lines_of

IDS = ["007", "a,b", 'say "hi"', "x;y", "naïve", "two words"]
ROWS = [["Name", "ID", "Note"]] + [[f"n{n}", id_, "one\r\ntwo, 3,5"] for n, id_ in enumerate(IDS)]
MARK = b"\xef\xbb\xbf"


def table(rows=ROWS, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue().encode()


class InputTest(ToolTest):
    def setUp(self):
        super().setUp()
        self.serve()
        self.client("BF.RESERVE", "empty", 0.001, 10)

    def items(self, content, *options):
        """Everything that the tool reads, which is the same from a file and from a pipe."""
        query = ("query", "empty", "--absent", *options)
        from_file = self.tool(*query, self.file(content))
        self.assertEqual(self.tool(*query, stdin=content), from_file)
        return from_file.decode().splitlines()

    def assert_refused(self, content, message, *options):
        with self.subTest(content=content[:60]):
            self.assert_fails(FAILED, message, "load", "k", self.file(content), *options)
            self.assert_fails(FAILED, message, "load", "k", *options, stdin=content)
            self.assertEqual(self.client("KEYS", "*"), [b"empty"])


class Columns(InputTest):
    def test_a_table_as_programs_write_it_gives_the_same_ids(self):
        variants = [
            table(),
            table(lineterminator="\n").rstrip(),
            table(quoting=csv.QUOTE_ALL),
            *(table(delimiter=delimiter) for delimiter in ";\t|"),
            MARK + table(),
            b"sep=;\r\n" + table(delimiter=";"),
            table([["Users, as of May"], [], ["", "", ""], *ROWS]),
            table([["id", "", ""], *ROWS]),
            table([ROWS[0], [], *ROWS[1:3], ["", "", ""], ["nobody", "", ""], *ROWS[3:], []]),
            table([[" id "], *([id_] for id_ in IDS)]),
            table([[*row, ""] for row in ROWS]),
            table([ROWS[0], *(row[:2] for row in ROWS[1:])]),
            table() + b"(6 rows)\n",
            gzip.compress(table()),
            gzip.compress(table()[:50]) + gzip.compress(b"") + gzip.compress(table()[50:]),
        ]
        for content in variants:
            with self.subTest(content=content[:60]):
                self.assertEqual(self.items(content, "--column", "id"), IDS)

    def test_a_number_drops_no_row_that_has_the_column(self):
        for delimiter in ",;\t":
            rows = [["Title"], *ROWS[1:]]
            self.assertEqual(self.items(table(rows, delimiter=delimiter), "--column", 2), IDS)
        self.assertEqual(self.items(table(), "--column", 2), ["ID", *IDS])
        quoted = table([[id_] for id_ in IDS], quoting=csv.QUOTE_ALL)
        self.assertEqual(self.items(quoted, "--column", 1), IDS)
        self.assertEqual(self.items(b"1,a\n2\n3,b,\n4,c\n", "--column", 1), list("1234"))

    def test_what_databases_and_spreadsheets_add(self):
        aligned = b" id | name \n----+------\n  1 | a\n 22 | b\n(2 rows)\n\n"
        self.assertEqual(self.items(aligned, "--column", "id", "--trim"), ["1", "22"])
        self.assertEqual(self.items(b'id\tsize\n1\t5" disk\n2\t\n', "--column", "id"), ["1", "2"])
        self.assertEqual(self.items(b'id,n\n="007",1\n"=""08""",2\n', "--column=id"), ["007", "08"])
        self.assertEqual(self.items(b",word\n0,a\n1,word\n", "--column", "word"), ["a", "word"])

    def test_random_tables_give_their_cells(self):
        dice = random.Random(1)
        for delimiter in ",;\t":
            cells = ["".join(dice.choices('ab,;|"é', k=dice.randint(1, 299))) for _ in range(9000)]
            rows = [["n", "id", "rest"], *([n, cell, f"{cell}\n"] for n, cell in enumerate(cells))]
            content = gzip.compress(table(rows, delimiter=delimiter), 1)
            self.assertEqual(self.items(content, "--column", "id"), cells)

    def test_load_sizes_the_filter_for_the_column(self):
        result = self.json("load", "k", self.file(gzip.compress(table())), "--column", "id")
        self.assertEqual(result["items"], len(IDS))
        self.assertEqual(self.client("BF.INFO", "k", "CAPACITY"), [len(IDS)])
        self.assertEqual(self.client("BF.MEXISTS", "k", *IDS), [1] * len(IDS))

    def test_a_doubtful_table_is_refused_with_its_cause(self):
        for content, message in (
            (b"name,key\na,1\n", "no header with a column 'id'; it starts with 'name,key'"),
            (b"id\nname,key\na,1\nb,2\n", "no header with a column 'id'"),
            (b"id,ID\n1,2\n", "more than one column"),
            (b"Sorted by,id\nid,name\n1,a\n", "more than one column"),
            (b"name,id\nSmith, J,1\n", "line 2 of"),
            (b"name,id\na,1\nb\nc,3\n", "has 1 column(s), and the table has 2"),
            (b'name,id\n"Weird Al" Y,1\n"b",2\n', "stray quote"),
            (b'name,id\na,"1\n2"\n', "line break"),
            (b"name,id\na, 1\n", "--trim"),
            (b"name,id\na,1.23457E+17\n", "rounded"),
            (b'name,id\na,"1\n' + b"b,2\n" * 300000, "is a quote left open?"),
        ):
            self.assert_refused(content, message, "--column", "id")
        self.assert_refused(b"1,a\n2,b\n", "2 column(s), so no column 3", "--column", 3)
        self.assert_refused(b"1;2,5\n3;4,5\n", "give --delimiter", "--column", 1)
        self.assertEqual(self.items(b"1;2,5\n3;4,5\n", "--column=1", "--delimiter=;"), ["1", "3"])
        self.assert_fails(USAGE, "a number from 1", "load", "k", "--column", 0)
        self.assert_fails(USAGE, "needs --column", "query", "k", "--delimiter", "tab")


class WholeLines(InputTest):
    def test_what_looks_like_a_table_or_is_padded_is_refused_unless_raw(self):
        many = [f"{n},u{n}@example.org" for n in range(20000)]
        for lines, option in (
            (["id,email", "1,a@example.org"], "--column"),
            (many, "--column"),
            (["Report", "id;name", "1;a", "2;b", "Total: 2"], "--column"),
            (["https://example.org/a\t200", "https://example.org/b\t404"], "--column"),
            (["url,status", "https://example.org/a,200", "https://example.org/b,404"], "--column"),
            (["1|a", "2|b"], "--column"),
            (["1,", "2,"], "--column"),
            (['"1"', '"2"'], "--column"),
            (["Jones", '"Smith, J"'], "--column"),
            ([*map(str, range(20000)), "last "], "--trim"),
            (["a\u00a0"], "--trim"),
            (["1", "1,23457E+17"], "rounded"),
            (["99999", "1e+05"], "rounded"),
            (["id,name,tag,note", *(f"{n}" + ",x" * (1 + n % 3) for n in range(60))], "--column"),
        ):
            self.assert_refused(lines_of(lines), option)
            self.assertEqual(self.items(lines_of(lines), "--raw"), lines)

    def test_lists_that_only_hold_delimiters_load_as_they_are(self):
        for lines in (
            [f"https://example.org/@48.{n},11.5;z=1|2" for n in range(200)],
            ["example.org/a,b", "example.org/c,d", "/e,f"],
            ['{"a":1,"b":2}', '{"a":3,"b":4}'],
            ["Smith, J", "Jones", "Brown", "Lee, A", "Kim", "Ito"],
            ["a,b"],
        ):
            self.assertEqual(self.items(lines_of(lines)), lines)


class Truncation(InputTest):
    def test_a_file_that_is_cut_short_changes_no_filter(self):
        ids = [f"id-{n}" for n in range(20000)]
        whole = table([["id", "n"], *([id_, f"a,{id_}"] for id_ in ids)])
        packed = gzip.compress(whole)
        self.tool("load", "live", "--column", "id", stdin=packed)
        before = self.client("BF.CARD", "live")
        for content, message in (
            (packed[: len(packed) * 9 // 10], "cut short"),
            (packed[:-1], "cut short"),
            (packed[:-8] + bytes(8), "damaged gzip"),
            (whole[:-5], "a quote that never closes"),
            (whole[: whole.rindex(b',"') - 2], "lacks"),
        ):
            for key, options in ("new", ()), ("live", ("--rebuild",)):
                load = ("load", key, "--column", "id", *options)
                self.assert_fails(FAILED, message, *load, self.file(content))
                self.assert_fails(FAILED, message, *load, stdin=content)
        self.assertEqual(sorted(self.client("KEYS", "*")), [b"empty", b"live"])
        self.assertEqual(self.client("BF.CARD", "live"), before)
        self.assertTrue(all(self.client("BF.MEXISTS", "live", *ids)))
