"""What all widgets share: finding the notebook, and leaving a static output behind.

A widget lives only as long as its kernel, so each is followed by an ordinary HTML output. Two style
rules show one of the pair at a time. Where styles are stripped no widget runs either, so the static
output shows.
"""

import importlib.util
from html import escape
from typing import Any

from workbench.core.call_sites import ipython_shell
from workbench.display.markup import note

WIDGET_VIEW = "application/vnd.jupyter.widget-view+json"
FONT = "font-family:monospace;font-size:12px;line-height:1.6"

_LIVE_STYLE = (
    "<style>"
    ".jp-OutputArea-child:has(.wb-live)+.jp-OutputArea-child:has(.wb-twin){display:none}"
    ".wb-live .widget-html-content{line-height:1.6;color:var(--jp-content-font-color1);min-width:0}"
    ".wb-live .widget-html{align-items:center}"
    ".wb-live .widget-readout{font-family:monospace;white-space:nowrap;text-align:left;"
    "max-width:none;width:140px;padding-left:12px}"
    ".wb-live .widget-dropdown>select{appearance:auto;background-image:none;padding:0 4px}"
    # After a reload of the page, the static output of a cell that was running never arrives.
    ".jp-OutputArea-child:not(:has(~.jp-OutputArea-child .wb-static)) .wb-ended"
    "{display:block!important}"
    ".wb-live .wb-map{position:relative;flex:none}"
    ".wb-live .wb-map>.widget-html{margin:0}"
    ".wb-live .wb-spot{position:absolute;margin:0;padding:0;color:transparent;background:none;"
    "border-radius:5px;box-shadow:none!important}"
    ".wb-live .wb-spot:is(:hover,:focus-visible,.wb-chosen){color:transparent!important;"
    "background:none!important;outline:3px solid #e8820c!important;outline-offset:1px}"
    ".wb-live .wb-spot:active{color:transparent;background:none}"
    ".wb-live td{padding:1px 6px}"
    ".wb-live img{max-width:none}"
    "</style>"
)
# Without its kernel, a widget is an output of no type that holds only the text of an error.
_STATIC_STYLE = (
    "<style>.jp-OutputArea:has(.wb-static) .jp-OutputArea-child"
    ":has(>.jp-OutputArea-output:not([data-mime-type]))"
    ":not(:has(>.jp-OutputArea-output>*)){display:none}</style>"
)


def notebook_shell() -> Any:
    """The IPython shell if a notebook is showing its outputs, and otherwise None."""
    shell = ipython_shell()
    return shell if hasattr(shell, "kernel") else None


def has_widgets() -> bool:
    return importlib.util.find_spec("ipywidgets") is not None


def html_widget(html: str = "", **layout: str) -> Any:
    import ipywidgets

    return ipywidgets.HTML(html, layout=layout)


def label(text: str, **layout: str) -> Any:
    """Plain text. The labels of ipywidgets would typeset whatever lies between dollar signs."""
    return html_widget(f'<div style="{FONT}">{escape(text)}</div>', **layout)


def button(description: str, tooltip: str, action: Any) -> Any:
    import ipywidgets

    made = ipywidgets.Button(description=description, tooltip=tooltip, layout={"width": "auto"})
    made.on_click(lambda _: action())
    return made


def row(*children: Any) -> Any:
    import ipywidgets

    return ipywidgets.HBox(children, layout={"align_items": "center", "flex_flow": "row wrap"})


def panel(*children: Any) -> Any:
    """The box that holds all the parts of a widget."""
    import ipywidgets

    return ipywidgets.VBox([html_widget(_LIVE_STYLE, display="none"), *children]).add_class(
        "wb-live"
    )


def close_all(widget: Any) -> None:
    """Free a widget and its parts, which otherwise live as long as the kernel."""
    for part in (
        *getattr(widget, "children", ()),
        *map(widget._trait_values.get, ("layout", "style")),
    ):
        if part is not None:
            close_all(part)
    widget.close()


def show_live(widget: Any) -> None:
    from IPython.display import display

    view = widget._repr_mimebundle_()[WIDGET_VIEW]
    # Readers that run no widget fall back on these, and the static output says it all.
    display({WIDGET_VIEW: view, "text/html": "<span></span>", "text/plain": ""}, raw=True)


def show_static(text: str, html: str, is_twin: bool = False) -> None:
    """Add an output that is saved with the notebook. A twin hides while its widget is alive."""
    from IPython.display import display

    classes = "wb-static mathjax_ignore tex2jax_ignore" + " wb-twin" * is_twin
    html = f'<div class="{classes}">{_STATIC_STYLE}{html}</div>'
    display({"text/html": html, "text/plain": text}, raw=True)


class Interactive:
    """Shows as a widget in a running notebook, as HTML in a saved one, and as text elsewhere."""

    _widget: Any = None

    def _build(self) -> Any:
        raise NotImplementedError

    def _static_html(self) -> str:
        raise NotImplementedError

    @property
    def widget(self) -> Any:
        """The ipywidgets box, to place in a layout of your own."""
        if self._widget is None:
            self._widget = self._build()
        return self._widget

    def _ipython_display_(self) -> None:
        if has_widgets():
            hint = "Run this cell for the controls."
            show_live(self.widget)
        else:
            hint = "The controls need ipywidgets: pip install ipywidgets"
        footer = f'<div style="{FONT};padding-left:13px">{note(hint)}</div>'
        show_static(repr(self), self._static_html() + footer, is_twin=True)
