"""The two reasons for refusing a file."""


class Damaged(Exception):
    """The bytes break a rule of the format."""


class Unsupported(Exception):
    """The bytes may be sound, but need something that this reader lacks."""


def require(condition: bool, rule: str) -> None:
    if not condition:
        raise Damaged(f"expected {rule}")
