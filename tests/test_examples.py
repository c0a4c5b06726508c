import shutil

import polars as pl

from support.manual import ROOT, run_page_commands

SENSOR_LOG = ROOT / "examples" / "sensor-log"


def run_example(example, directory):
    shutil.copytree(example, directory, dirs_exist_ok=True)
    return run_page_commands(example / "README.md", directory)


def test_sensor_log_exported_c_matches_predict(tmp_path):
    run_example(SENSOR_LOG, tmp_path)

    log = pl.read_csv(tmp_path / "log.csv", try_parse_dates=True)
    from_evolith, from_c = (
        pl.read_csv(tmp_path / name, schema_overrides=[pl.Float64])["block_c"]
        for name in ("from_evolith.csv", "from_c.csv")
    )
    assert from_c.to_list() == from_evolith.to_list()

    is_missing = log["ambient_c"] == -999
    is_after_gap = log["time"].diff().dt.total_minutes() > 1
    for has_no_prediction in (is_missing, is_after_gap):
        assert has_no_prediction.any()
        assert from_c.filter(has_no_prediction).is_null().all()
    assert from_c.null_count() < 0.05 * len(log)
    assert (from_c - log["block_c"]).abs().mean() < 0.2 * log["block_c"].diff().abs().mean()


def test_vending_machine_prints_documented_outputs(tmp_path):
    stdout = run_example(SENSOR_LOG.with_name("vending-machine"), tmp_path)
    assert "output\nwait\nvend\nwait\nvend\nrefund five\n" in stdout
    assert stdout.count(" 0 mismatches") == 2
