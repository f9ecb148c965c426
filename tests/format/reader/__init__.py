"""A reader of Fletch files that follows docs/format.md, and shares nothing with the Rust code.

It exists to prove that page. It is slow, and it checks everything that the page promises, such as
zero padding and the totals that only random access needs.
"""

from .errors import Damaged, Unsupported
from .file import File

__all__ = ["Damaged", "File", "Unsupported"]
