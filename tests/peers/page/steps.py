"""What a person does at the page."""

from playwright.sync_api import expect

PHONE = {"width": 320, "height": 568}


def translate(page, text):
    page.get_by_label("Text", exact=True).fill(text)
    page.keyboard.press("Control+Enter")
    expect(page.locator("#status")).to_contain_text("Translated")


def sentence(page, number):
    return page.get_by_role("textbox", name=f"Translation of sentence {number}")


def row(page, number):
    return page.locator("#result > li").nth(number - 1)


def card(page, name):
    return page.locator("#jobs > li").filter(has=page.get_by_role("heading", name=name))


def choose(page, name, content):
    """Gives the page a file, and returns its card."""
    content = content.encode() if isinstance(content, str) else content
    page.get_by_label("Choose files").set_input_files({"name": name, "mimeType": "text/plain", "buffer": content})
    return card(page, name)


def drop(page, path):
    """Drags a real file or folder onto the page, and returns its card."""
    session = page.context.new_cdp_session(page)
    data = {"items": [], "files": [str(path)], "dragOperationsMask": 1}
    for kind in ("dragEnter", "dragOver", "drop"):
        session.send("Input.dispatchDragEvent", {"type": kind, "x": 150, "y": 150, "data": data})
    return card(page, path.name)


def download(page, link):
    """The name and the text of the file that Enter on a link gives."""
    with page.expect_download() as started:
        link.press("Enter")
    return started.value.suggested_filename, started.value.path().read_text("utf-8-sig")


def pasted(page):
    """What the clipboard holds, as pasting it into the text box shows."""
    page.locator("#source").fill("")
    page.keyboard.press("Control+V")
    return page.locator("#source").input_value()
