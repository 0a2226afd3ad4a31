"""`mlpcls schema`."""

import json

from mlpcls.config.schema import json_schema


def schema() -> None:
    print(json.dumps(json_schema(), indent=1))
