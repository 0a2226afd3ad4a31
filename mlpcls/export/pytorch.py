from mlpcls.export.script import to_script  # noqa: F401  # ALIAS
from mlpcls.export.state_dict import to_state_dict  # noqa: F401  # ALIAS
