from hypothesis import given
from hypothesis import strategies as st

from apps.versioning.diff import compare
from apps.versioning.lines import split_lines
from apps.versioning.merge import merge_text, merge_trees
from apps.web.forms import as_saved
from skillnote.format.tree import File

TEXTS = st.lists(st.sampled_from(["a\n", "b\n", "c\r\n", "\n", "d"]), max_size=25).map("".join)


def tree(**files):
    return [File.from_bytes(path, text.lstrip("*").encode(), text.startswith("*")) for path, text in files.items()]


@given(TEXTS, TEXTS)
def test_merging_with_no_edit_or_the_same_edit_gives_the_edit(base, edited):
    for ours, theirs in ((edited, base), (base, edited), (edited, edited)):
        assert merge_text(base, ours, theirs) == (edited, True)


@given(TEXTS, TEXTS, TEXTS)
def test_clean_merge_is_the_same_from_either_side(base, ours, theirs):
    (one, is_clean), (other, also_clean) = merge_text(base, ours, theirs), merge_text(base, theirs, ours)
    assert is_clean == also_clean
    assert one == other if is_clean else "<<<<<<<" in one


def test_neighbouring_lines_merge_and_competing_insertions_do_not():
    assert merge_text("a\nb\n", "A\nb\n", "a\nB\n") == ("A\nB\n", True)
    assert not merge_text("a\n", "a\nx\n", "a\ny\n")[1]


def test_trees_merge_by_file_and_by_executable_bit():
    base = tree(kept="k", gone="g", script="a\n", disputed="d", binary="\0")
    ours = tree(kept="k", script="*a\n", disputed="edited", binary="\0ours", new="n")
    theirs = tree(kept="K", gone="g", script="b\n", binary="\0theirs")
    merge = merge_trees(base, ours, theirs)
    files = {file.path: (file.read(), file.executable) for file in merge.files if file.path not in merge.conflicts}
    assert files == {"kept": (b"K", False), "script": (b"b\n", True), "new": (b"n", False)}
    assert merge.conflicts == ["binary", "disputed"]


@given(TEXTS, TEXTS)
def test_diff_applied_to_the_old_text_gives_the_new(old, new):
    lines = [line for diff in compare(tree(f=old), tree(f=new)) for hunk in diff.hunks for line in hunk.lines]
    removed = {line.old_number for line in lines if line.sign == "-"}
    result = [text for number, text in enumerate(split_lines(old), 1) if number not in removed]
    for line in lines:
        if line.sign == "+":
            result.insert(line.new_number - 1, line.text)
    assert "".join(result) == new
    assert all(split_lines(new)[line.new_number - 1] == line.text for line in lines if line.sign == " ")


@given(st.text("ab\r\n", max_size=20))
def test_text_that_went_through_a_browser_untouched_is_saved_byte_for_byte(original):
    sent = original.replace("\r\n", "\n").replace("\r", "\n").replace("\n", "\r\n")
    assert as_saved(sent, original) == original.encode()
