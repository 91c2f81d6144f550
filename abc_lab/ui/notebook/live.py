"""What the widgets share: colours, and a still picture for wherever no kernel answers."""

import uuid
from typing import Any

from IPython.display import display, update_display

from abc_lab.store.session import kernel_shell

WIDGET_TYPE = "application/vnd.jupyter.widget-view+json"
COLOURS = {
    "ok": "#2f8fd0",
    "unsolved": "#9a9a6e",
    "disputed": "#f06292",
    "wrong": "#c2185b",
    "timeout": "#e69f00",
    "memout": "#b879c7",
    "error": "#e0452b",
    "pending": "rgba(128,128,128,0.25)",
}
_NOTHING = {"text/html": "<span hidden></span>", "text/plain": ""}

# A saved notebook keeps both outputs. The picture hides while the widget below it lives.
# Otherwise it hides that output, which is then bare text such as "model not found".
_CHILD = ".jp-OutputArea-child"
_STILL = f"{_CHILD}:has(.abc-still)"
_DEAD = ".jp-OutputArea-output > .jupyter-widgets-disconnected"
_SWITCH = f"""<style>
{_STILL}:has(+ {_CHILD} .abc-live:not(.jupyter-widgets-disconnected)),
{_STILL} + {_CHILD}:has({_DEAD}),
{_STILL} + {_CHILD}:not(:has(.jp-OutputArea-output > *)) {{ display: none; }}
</style>"""


def is_attended() -> bool:
    """Whether a person sits at the notebook. papermill and nbconvert refuse input."""
    shell = kernel_shell()
    return bool(shell and shell.get_parent().get("content", {}).get("allow_stdin"))


def show_still(html: str, text: str) -> None:
    if kernel_shell():
        display(_bundle(html, text), raw=True)
    else:
        print(text)


class LiveOutput:
    def __init__(self, widget: Any, html: str, text: str) -> None:
        import ipywidgets

        self._request = {"abc_lab_watching": kernel_shell().get_parent()["header"]["msg_id"]}
        self._name = f"abc-still-{uuid.uuid4().hex}"
        # Front ends other than JupyterLab's lay their outputs out differently.
        hiding = f"<style>.{self._name}:not(.jp-OutputArea *) {{ display: none; }}</style>"
        box = ipywidgets.VBox([widget, ipywidgets.HTML(hiding, layout={"display": "none"})])
        box.add_class("abc-live")
        view = {"version_major": 2, "version_minor": 0, "model_id": box.model_id}
        self._still = display(self._picture(html, text), raw=True, display_id=True)
        self._live = display({WIDGET_TYPE: view, **_NOTHING}, raw=True, display_id=True)

    def keep(self, html: str, text: str) -> None:
        """Renew the picture."""
        self._still.update(self._picture(html, text), raw=True)

    def announce(self) -> None:
        """Tell our extension, even in a page that was reloaded, which request keeps the kernel."""
        update_display(_NOTHING, display_id="abc-lab-watching", metadata=self._request, raw=True)

    def end(self, html: str, text: str) -> None:
        """Leave only the picture."""
        self._still.update(_bundle(html, text), raw=True)
        self._live.update(_NOTHING, raw=True)

    def _picture(self, html: str, text: str) -> dict[str, str]:
        return _bundle(f'<div class="abc-still {self._name}">{_SWITCH}{html}</div>', text)


def _bundle(html: str, text: str) -> dict[str, str]:
    return {
        "text/html": f'<div class="tex2jax_ignore mathjax_ignore">{html}</div>',
        "text/plain": text,
    }
