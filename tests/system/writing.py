"""Working the editor as a person does."""

from playwright.sync_api import expect

expect.set_options(timeout=30_000)

_DROP = """async ([files]) => {
    const dataTransfer = new DataTransfer();
    for (const [name, bytes] of files) dataTransfer.items.add(new File([new Uint8Array(bytes)], name));
    document.body.dispatchEvent(new DragEvent("drop", {dataTransfer, bubbles: true, cancelable: true}));
}"""
_PASTE = """(target, text) => {
    const clipboardData = new DataTransfer();
    clipboardData.setData("text/plain", text);
    target.dispatchEvent(new ClipboardEvent("paste", {clipboardData, bubbles: true, cancelable: true}));
}"""


def text_of(page, path="SKILL.md"):
    expect(page.locator("#editor:not([inert])")).to_be_visible()
    return page.get_by_role("textbox", name=f"Text of {path}")


def type_after(page, line, typed, path="SKILL.md"):
    """At the end of the first line that holds `line`."""
    text_of(page, path).locator(".cm-line", has_text=line).first.click()
    page.keyboard.press("End")
    page.keyboard.type(typed)


def add_file(page, path, text):
    page.get_by_role("button", name="Add a file").click()
    page.get_by_label("Path").fill(path)
    page.get_by_label("Path").press("Enter")
    expect(text_of(page, path)).to_be_focused()
    page.keyboard.insert_text(text)


def in_file_menu(page, name):
    page.get_by_label("Actions for this file").click()
    page.get_by_role("button", name=name, exact=True).click()


def send(page, button="Publish"):
    text_of(page)
    with page.expect_navigation():
        page.get_by_role("button", name=button, exact=True).click()


def expect_saved(page):
    expect(page.locator("#save-state")).to_have_text("Draft saved")


def drop(page, files):
    page.evaluate(_DROP, [[[name, list(content)] for name, content in files.items()]])


def paste(target, text):
    target.focus()
    target.evaluate(_PASTE, text)
