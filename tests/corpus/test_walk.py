import os
import random
import shutil
import subprocess
import sys

import pytest

from lsa.corpus.sources import ReadOptions, Source
from lsa.corpus.walk import list_files
from lsa.errors import InputError

requires_posix = pytest.mark.skipif(os.name != "posix", reason="needs links and pipes")


def list_sources(*sources, excluded_directories=(), **options):
    sources = [Source.from_path(source) for source in sources]
    return list_files(sources, ReadOptions(**options), excluded_directories=excluded_directories)


def list_ids(*sources, **options):
    return [file.id for file in list_sources(*sources, **options).files]


def test_ids_start_with_the_source_as_typed(write):
    write({"docs/b.txt": "", "docs/a.txt": "", "docs/sub/c": ""})
    assert list_ids("./docs/") == ["docs/a.txt", "docs/b.txt", "docs/sub/c"]
    os.chdir("docs")
    assert list_ids(".") == ["a.txt", "b.txt", "sub/c"]
    assert list_ids("../docs/a.txt") == ["../docs/a.txt"]


def test_each_real_file_is_listed_once(write, tmp_path):
    write({"docs/a.txt": "", "docs/sub/b.txt": ""})
    assert list_ids("docs/sub", "./docs/a.txt", tmp_path / "docs", "docs") == [
        "docs/sub/b.txt",
        "docs/a.txt",
    ]


def test_only_tables_named_as_sources_have_records(write):
    write({"d/a.csv": "", "d/b.csv": "", "c.json": '{"a": 1}\n{"a": 2}', "e": '{\n"a": 1}'})
    files = list_sources("d", "d/b.csv", "c.json", "e").files
    assert [(file.id, file.has_records, file.source_index) for file in files] == [
        ("d/a.csv", False, 0),
        ("d/b.csv", True, 1),
        ("c.json", True, 2),
        ("e", False, 3),
    ]


def test_missing_source_is_an_error(write):
    with pytest.raises(InputError, match='"gone" does not exist'):
        list_sources("gone")


def test_fingerprint_changes_with_mtime(write):
    write({"a.txt": "one"})
    first = list_sources(".").files[0].fingerprint
    assert list_sources(".").files[0].fingerprint == first
    os.utime("a.txt", ns=(0, 1))
    assert first != list_sources(".").files[0].fingerprint < 2**63


def test_ignored_entries_are_counted_by_reason(write):
    names = [".env", ".hidden/a", "~$open.docx", "build/a", "a.log", "b.tmp", "keep.log", "index/a"]
    write({**dict.fromkeys(names, ""), ".gitignore": "build/\r\n*.log\r\n!keep.log\r\n"})
    listing = list_sources(".", exclude="*.tmp", excluded_directories=[os.path.realpath("index")])
    assert [file.id for file in listing.files] == ["keep.log"]
    assert listing.ignored == {"hidden": 4, "git-ignored": 2, "excluded": 1}
    assert set(list_ids(".", ignore=False)) == {*names, ".gitignore"}


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"include": "*.md"}, "a.md drafts/c.md"),
        ({"include": "*.{md,pdf}", "exclude": "drafts"}, "a.md b.pdf"),
        ({"include": "drafts"}, "drafts/c.md drafts/d.txt"),
        ({"include": "docs/drafts/*.txt"}, "drafts/d.txt"),
        ({"include": "**/*.txt"}, "drafts/d.txt"),
        ({"exclude": "./docs/drafts/**"}, "a.md b.pdf"),
        ({"exclude": "drafts/*"}, "a.md b.pdf"),
    ],
)
def test_globs(write, options, expected):
    write({f"docs/{name}": "" for name in ("a.md", "b.pdf", "drafts/c.md", "drafts/d.txt")})
    assert list_ids("docs", **options) == [f"docs/{name}" for name in expected.split()]


@pytest.mark.parametrize(
    "ignores", [{".gitignore": "data/"}, {"data/.gitignore": "/*\n!/x/"}, {".gitignore": "*.txt"}]
)
def test_ignore_file_never_empties_a_named_source(write, ignores):
    write({".git/HEAD": "", "data/a.txt": "", "data/sub/b.txt": "", **ignores})
    assert list_ids("data") == ["data/a.txt", "data/sub/b.txt"]


def test_ignore_files_above_the_source_count_only_in_a_repository(write):
    write(
        {".gitignore": "/src/deep/made\n*.o", **{f"src/deep/{n}": "" for n in ("a", "a.o", "made")}}
    )
    assert len(list_ids("src/deep")) == 3
    write({".git/HEAD": ""})
    assert list_ids("src/deep") == ["src/deep/a"]


@pytest.mark.skipif(not shutil.which("git"), reason="git gives the right answer")
def test_ignore_rules_agree_with_git(write):
    rng = random.Random(0)
    directories = ["", "d/", "d/d/", "c/", "d/c/1/"]
    names = ["a", "1.txt", "a.md", "a b", "#a", "!a", "]"]
    tokens = [*"abd1*?[]#/// ", "**", "**/", "/**", ".txt", ".md", "\\", "\\ ", "\\#", "\\!"]
    tokens += ["[ab]", "[!a]", "[^a]", "[a-c]", "[]]", "[[:digit:]]", "[[:alpha:]]"]

    def create_patterns():
        return [
            rng.choice(["", "", "!"]) + "".join(rng.choices(tokens, k=rng.randint(1, 3)))
            for _ in range(4)
        ]

    cases = [["[[:digit:]].txt"], ["d/**/"], ["d/**", "!d/**/", "!*.md"], ["**", "!/**/**/a"]]
    subprocess.run(["git", "init", "-q"], check=True)
    for index, patterns in enumerate(cases + [create_patterns() for _ in range(80)]):
        write({f"{index}/{directory}{name}": "" for directory in directories for name in names})
        write({f"{index}/.gitignore": "\n".join(patterns)})
        if index >= len(cases):
            write({f"{index}/d/.gitignore": "\n".join(create_patterns())})
    command = ["git", "ls-files", "-z", "--others", "--exclude-per-directory=.gitignore"]
    expected = subprocess.run(command, check=True, capture_output=True, text=True).stdout.split(
        "\0"
    )[:-1]
    assert set(list_ids(".")) == {name for name in expected if not name.endswith(".gitignore")}


@requires_posix
def test_links_loops_and_pipes(write):
    write({"docs/z.txt": "", "outside/b.txt": "", "private.txt": ""})
    links = {"a.txt": "z.txt", "here": ".", "up": "..", "out": "../outside", "broken": "nowhere"}
    for name, target in {**links, "self": "self"}.items():
        os.symlink(target, f"docs/{name}")
    os.symlink("../docs", "outside/back")
    os.mkfifo("docs/pipe")
    listing = list_sources("docs", follow_links=True)
    assert [(file.id, file.path) for file in listing.files] == [
        ("docs/z.txt", os.path.realpath("docs/z.txt")),
        ("docs/out/b.txt", os.path.realpath("outside/b.txt")),
    ]
    reasons = {os.path.basename(skip.path): skip.reason for skip in listing.skipped}
    assert reasons == {"pipe": "unsupported", "broken": "unreadable", "self": "unreadable"}
    assert list_ids("docs", "outside") == ["docs/z.txt", "outside/b.txt"]
    assert list_ids(
        "docs", follow_links=True, excluded_directories=[os.path.realpath("outside")]
    ) == ["docs/z.txt"]


@pytest.mark.skipif(sys.platform != "linux", reason="needs names that are not UTF-8")
def test_names_that_are_not_utf8_get_valid_distinct_ids(write, read_sources):
    write({"caf\udce9": "one", os.fsdecode(b"caf\xe8"): "two", "caf\\xe9": "three"})
    assert read_sources(".").texts == {"caf\\\\xe9": "one", "caf\\xe8": "two", "caf\\xe9": "three"}


def test_unreadable_directory_is_reported(write, monkeypatch):
    write({"a.txt": "", "locked/b.txt": ""})
    scandir = os.scandir

    def deny_access(path):
        if path.endswith("locked"):
            raise PermissionError(13, "Permission denied")
        return scandir(path)

    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", deny_access)
        listing = list_sources(".")
    assert [file.id for file in listing.files] == ["a.txt"]
    assert [(s.path, s.reason) for s in listing.skipped] == [
        (os.path.realpath("locked"), "unreadable")
    ]


@requires_posix
def test_links_out_of_the_sources_are_counted_and_not_followed(write):
    write({"share/.data/a.txt": "", "share-private/b.txt": "", "other/c.txt": ""})
    links = {
        "directory": "../share-private",
        "file.txt": "../share-private/b.txt",
        "indirect.txt": "file.txt",
        "missing": "../nowhere",
        "internal": ".data",
        "sibling": "../other",
    }
    for name, target in links.items():
        os.symlink(target, f"share/{name}")
    listing = list_sources("share", "other")
    assert [file.id for file in listing.files] == ["share/internal/a.txt", "other/c.txt"]
    assert (listing.ignored, listing.skipped) == ({"external link": 4, "hidden": 1}, [])


@requires_posix
def test_follow_links_flag_indexes_external_targets(cli, docs, write):
    write({"private/secret.txt": "The launch code is swordfish."})
    os.symlink("../private", "docs/link")
    assert "1 external link (to index them, use --follow-links)" in cli("index", "docs").err
    assert "docs/link/secret.txt" not in cli("search", "swordfish").out
    cli("index", "--follow-links")
    assert "docs/link/secret.txt" in cli("search", "swordfish").out


def test_outputs_are_ignored_until_they_are_edited(cli, docs):
    cli("index", "docs")
    assert cli("report", "-o", "docs/page.html").code == 0
    assert cli("export", "documents", "-o", "docs/vectors.csv").code == 0
    os.rename("docs/page.html", "docs/renamed.html")
    summary = cli("index").err
    assert "Nothing has changed" in summary
    assert "2 lsa output" in summary
    assert "docs/renamed.html" in list_ids("docs", ignore=False)
    assert list_ids("docs/renamed.html") == ["docs/renamed.html"]
    with open("docs/vectors.csv", "a") as file:
        file.write("a note\n")
    assert "docs/vectors.csv" in list_ids("docs")


def test_copy_of_a_report_is_recognized_by_its_content(cli, docs, write):
    cli("index", "docs")
    assert cli("report", "-o", "page.html").code == 0
    with open("page.html", "rb") as report:
        write({"copies/a.htm": report.read(), "copies/b.html": "<p>Run lsa report.</p>"})
    assert list_ids("copies") == ["copies/b.html"]
    assert list_ids("copies", ignore=False) == ["copies/a.htm", "copies/b.html"]


@pytest.mark.parametrize("ignore_pattern", ["*.log", "*"])
@pytest.mark.parametrize(
    "names", [["a.txt"], ["b.log"], ["sub"], ["sub/deep/d.txt", "gone/e.txt"], [".hidden/f"], [""]]
)
def test_only_paths_gives_a_subset_of_the_full_listing(write, names, ignore_pattern):
    files = ["a.txt", "b.log", "sub/c.log", "sub/c.txt", "sub/deep/d.txt", "sub2/x", ".hidden/f"]
    write({f"docs/{name}": "" for name in files} | {"docs/.gitignore": ignore_pattern})
    sources, paths = [Source.from_path("docs")], [os.path.realpath(f"docs/{n}") for n in names]
    expected = [
        file
        for file in list_files(sources, ReadOptions()).files
        if f"{file.path}/".startswith(tuple(f"{path}/" for path in paths))
    ]
    assert list_files(sources, ReadOptions(), only_paths=paths).files == expected


def test_only_paths_scans_no_ancestor(write, monkeypatch):
    write({"docs/sub/a.txt": ""})
    with monkeypatch.context() as patch:
        patch.delattr(os, "scandir")
        paths = [os.path.realpath("docs/sub/a.txt")]
        listing = list_files([Source.from_path("docs")], ReadOptions(), only_paths=paths)
    assert [file.id for file in listing.files] == ["docs/sub/a.txt"]
