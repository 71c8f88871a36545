"""Working a widget's controls without a browser."""

from urllib.parse import unquote

import ipywidgets


def parts(owner, kind):
    """The widgets of one class, from the top down."""

    def walk(widget):
        yield widget
        for child in getattr(widget, "children", ()):
            yield from walk(child)

    return [widget for widget in walk(owner.widget) if type(widget) is kind]


def press(owner, name):
    (button,) = (each for each in parts(owner, ipywidgets.Button) if name in each.description)
    # Not `click()`, which would log an exception and carry on.
    for callback in button._click_handlers.callbacks:
        callback(button)


def shown(owner):
    """All the HTML that the widget sends, with the text in its pictures readable."""
    return unquote("".join(widget.value for widget in parts(owner, ipywidgets.HTML)))
