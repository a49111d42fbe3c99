from typing import Literal
EdgeKind = Literal["static", "tf", "stream"]
