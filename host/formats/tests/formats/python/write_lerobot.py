"""Writes a LeRobot dataset of one episode: write_lerobot.py FOLDER COLUMNS_AS_JSON"""

import json
import sys
from pathlib import Path

import pyarrow as pa
from pyarrow import parquet

FOLDER, TABLE = Path(sys.argv[1]), pa.table(json.loads(sys.argv[2]))
features = {name: {"dtype": "int64", "shape": [3]} for name in TABLE.column_names}
info = {"codebase_version": "v2.1", "data_path": "data.parquet", "features": features}
episode = {"episode_index": 0, "length": len(TABLE)}
(FOLDER / "meta").mkdir()
(FOLDER / "meta/info.json").write_text(json.dumps(info))
(FOLDER / "meta/episodes.jsonl").write_text(json.dumps(episode))
parquet.write_table(TABLE, FOLDER / "data.parquet")
