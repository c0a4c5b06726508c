"""Instrument exports and serial logs: the table among other lines, and lines that are not plain CSV."""

import gzip
import json

import numpy as np
import pytest

from evolith.data.columns import NoRowsError
from evolith.data.dataset import prepare_dataset
from evolith.data.tables import records
from evolith.data.tables.reader import parse_stream_text
from evolith.errors import InputError
from evolith.model.sources import ReadOptions

NAMES = ("temp", "load", "out")
ROWS = [[20.5 + i * 7 % 11, 900 + i * 37 % 50, (i * 5 % 13) / 4 - 1] for i in range(24)]
HEADER = "temp,load,out\n"
BOOT = """ets Jul 29 2019 12:21:46

rst:0xc (SW_CPU_RESET),boot:0x17 (SPI_FAST_FLASH_BOOT)
configsip: 0, SPIWP:0xee
clk_drv:0x00,q_drv:0x00,d_drv:0x00
mode:DIO, clock div:2
load:0x40078000,len:13964
ho 0 tail 12 room 4
I (29) boot: chip revision: 3, 2 cores, 240
entry 0x40080694
"""


def format_rows(template="{},{},{}", rows=ROWS):
    """`template` takes a row's cells, its index `i`, and `t`, a time of day that steps by 0.5 s."""
    return "".join(
        template.format(*row, i=i, t=f"23:59:{i / 2:06.3f}", ms=500 * i) + "\n" for i, row in enumerate(rows)
    )


def insert_message(text, message, index=9):
    lines = text.splitlines(keepends=True)
    return "".join([*lines[:index], message, *lines[index:]])


def get_rows(table, names=NAMES):
    return np.column_stack([table.get_numbers(table.get_column(name), ()) for name in names]).tolist()


BODY = format_rows()
CLEAN = HEADER + BODY
SETTINGS = "".join(f"Setting {name},{i}\n" for i, name in enumerate("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKL"))
LABVIEW_SEGMENT = (
    "\t\nChannels\t2\t\t\nSamples\t24\t24\t\nDate\t2026/05/01\t2026/05/01\t\nY_Unit_Label\tVolts\tAmps\t\n"
    "X0\t0,0E+0\t0,0E+0\t\n***End_of_Header***\t\t\t\ntemp\tload\tout\tComment\n"
)
LABVIEW_BODY = format_rows("{}\t{}\t{}").replace(".", ",")
JSON_LINES = "".join(json.dumps(dict(zip(NAMES, row, strict=True))) + "\n" for row in ROWS)
VARIANTS = {
    "boot before": BOOT + CLEAN,
    "boot within": insert_message(CLEAN, BOOT),
    "boot and header within": insert_message(CLEAN, BOOT + HEADER),
    "boot after the first row": insert_message(CLEAN, BOOT, 2),
    "boot after": CLEAN + BOOT,
    "boot between blanks": insert_message(CLEAN.replace(",", " "), "\n" + BOOT),
    "message with delimiters": insert_message(CLEAN, "WiFi lost, retrying, please wait\n"),
    "message with a number": insert_message(CLEAN, "WARN,low battery,3.1\n"),
    "long preamble": SETTINGS * 4 + CLEAN,
    "narrow table first": "gain,offset\n1.5,2\n2.5,3\n\n" + CLEAN,
    "wide table first": "a,b,c,d,e\n1,2,3,4,5\n6,7,8,9,0\n\n" + CLEAN,
    "equal table first": "ch,gain,offset\n1,1.5,2\n2,2.5,3\n\n" + CLEAN,
    "narrow table last": CLEAN + "\nstep,mean\n1,2.5\n2,3.5\n",
    "wide table last": CLEAN + "\na,b,c,d\n1,2,3,4\n5,6,7,8\n",
    "equal table last": CLEAN + "\nch,gain,offset\n1,1.5,2\n2,2.5,3\n",
    "padded table last": CLEAN + ",,\nstep,mean,\n1,2.5,\n2,3.5,\n",
    "labview": "LabVIEW Measurement\t\nWriter_Version\t2\n" + LABVIEW_SEGMENT + LABVIEW_BODY,
    "labview segments": LABVIEW_SEGMENT + insert_message(LABVIEW_BODY, LABVIEW_SEGMENT),
    "campbell": '"TOA5","site","CR1000","1234","Std.32","CPU:a.CR1","567","T1"\n'
    '"TIMESTAMP","RECORD","temp","load","out"\n"TS","RN","Deg C","N","mV"\n"","","Avg","Smp","Avg"\n'
    + format_rows('"2026-05-01 {t}",{i},{},{},{}'),
    "hobo events": '"Plot Title: 7"\n"#","Date Time","temp","load","out","Stopped"\n'
    + format_rows("{i},05/01/26 10:{i:02}:00 AM,{},{},{},"),
    "rigol": "X,temp,load,out,Start,Increment,\nSequence,Volt,Volt,Volt,-6e-03,1e-05\n"
    + format_rows("{i},{},{},{},"),
    "maccor": "Today's Date\t05/01/2026\tDate of Test:\t04/30/2026\nRec#\tTestTime\ttemp\tload\tout\tState\n"
    + format_rows("{i}\t  0d 00:00:{i:02}.00\t{}\t{}\t{}\tC"),
    "settings with a text column": "Rows,24,0,0\nsite," + HEADER + format_rows("north,{},{},{}"),
    "trailing delimiter after a counter": "n," + HEADER + format_rows("{i},{},{},{},"),
    "row numbers of R": HEADER + format_rows('"{i}",{},{},{}'),
    "whole rows quoted": '"[Summary]"\n"Cell: 7"\n"[Data]"\n"temp,load,out"\n' + format_rows('"{},{},{}"'),
    "units": HEADER + format_rows("{}°C,{} kg,{}%"),
    "currency": HEADER + format_rows("{},${},{} €"),
    "units between blanks": "temp load out\n" + format_rows("{} C {} kg {} V"),
    "units with decimal commas": "temp;load;out\n" + format_rows("{} °C;{} m/s²;{}mV").replace(".", ","),
    "hexadecimal": HEADER + format_rows("{},0x{:04X},{}"),
    "plotter": format_rows("temp:{},load:{},out:{}"),
    "plotter with blanks": format_rows("temp:{} load:{}\tout:{}"),
    "assignments": format_rows("temp = {}; load = {}; out = {};"),
    "labels and units": format_rows("Temp: {} *C  Load: {} kg | Out: {}%"),
    "labels and decimal commas": format_rows("temp={};load={};out={}").replace(".", ","),
    "labels and boot": BOOT + insert_message(format_rows("temp:{}, load:{}, out:{}"), BOOT),
    "json": insert_message(JSON_LINES, BOOT),
    "json in any order": format_rows('{{"out":{2},"temp":"{0}","load":{1},"ok":true}}', ROWS[:9])
    + "".join(JSON_LINES.splitlines(keepends=True)[9:]),
    "json array": "[\n" + JSON_LINES.replace("}\n", "},\n") + "]\n",
    "python dictionaries": format_rows("{{'temp': {}, 'load': {}, 'out': {}}}"),
    "json after a topic": format_rows('lab/7 {{ "temp": {}, "load": {}, "out": {}, "rssi": nan }}'),
    "labels and bare values": format_rows("{ms} temp: {}°C 70.1°F  load: {}  out: {}"),
    "markdown": "| temp | load | out |\n|---|--:|---|\n" + format_rows("| {} | {} | {} |"),
    "time and decimal commas": "t temp load out\n" + format_rows("10:{i:02} {} {} {}").replace(".", ","),
    "statistics": CLEAN + "Mean,1,2\nSD,3,4\nN,24,24\n",
    "gzip": gzip.compress(CLEAN.encode()),
}
STAMPED = {
    "arduino": "23:58:59.000 -> " + HEADER + format_rows("{t} -> {},{},{}"),
    "platformio": "--- Terminal on COM3 | 9600 8-N-1\n" + HEADER + format_rows("{t} > {},{},{}"),
    "tabs": "23:58:59.000 -> temp\tload\tout\n" + format_rows("{t} -> {}\t{}\t{}"),
    "brackets": HEADER + format_rows("[2026-05-01 {t}] {},{},{}"),
    "bare": HEADER + format_rows("2026-05-01 {t} {}, {}, {}"),
    "bare and named": "time," + HEADER + format_rows("{t}\t{},{},{}"),
    "labelled": format_rows("{t} -> temp:{} load:{} out:{}"),
    "bare and labelled": format_rows("2026-05-01T{t} temp={} load={} out={}"),
    "json": format_rows('{t} > {{"temp":{},"load":{},"out":{}}}'),
    "esp-idf": BOOT + format_rows("\x1b[0;32mI ({ms}) app: temp={} load={} out={}\x1b[0m"),
    "zephyr": format_rows("[{t},000] <inf> main: temp: {}, load: {}, out: {}"),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_export_gives_every_row(read_content, variant):
    assert get_rows(read_content(VARIANTS[variant])) == ROWS


@pytest.mark.parametrize("variant", STAMPED)
def test_monitor_stamp_is_the_clock(read_content, variant):
    dataset = prepare_dataset([read_content(STAMPED[variant])], targets=["out"], series=True)
    assert np.hstack([dataset.inputs, dataset.targets]).tolist() == ROWS
    assert (dataset.period_seconds, dataset.segment_starts.sum()) == (0.5, 1)


def test_monitor_stamp_does_not_renumber_unnamed_columns(read_content):
    assert get_rows(read_content(format_rows("{t} -> {},{},{}")), "123") == ROWS
    assert get_rows(read_content(format_rows("{t} -> {1},{1}")), "12") == [[row[1]] * 2 for row in ROWS]
    assert get_rows(read_content(format_rows("{t} -> {}")), "1") == [row[:1] for row in ROWS]


@pytest.mark.parametrize("template", ["{}", "{},{}", "{},{},{}", "{} {}"])
def test_boot_messages_restart_a_headerless_log(read_content, template):
    table = read_content(insert_message(format_rows(template), BOOT))
    assert get_rows(table, table.names) == [row[: template.count("{")] for row in ROWS]
    assert np.flatnonzero(table.restarts).tolist() == [9]


@pytest.mark.parametrize("fragment", ["21.5,9", "21.5,950,0.ets Jul 29 2019", "temp:21.5,load:9"])
def test_row_truncated_by_a_restart_is_missing(read_content, fragment):
    text = VARIANTS["plotter"] if ":" in fragment else CLEAN
    rows = np.array(get_rows(read_content(text + fragment + "\n" + BOOT + text)))
    assert np.isnan(rows[24]).all()
    assert np.delete(rows, 24, axis=0).tolist() == ROWS * 2


def test_absent_json_key_is_missing(read_content):
    rows = get_rows(
        read_content(
            insert_message(JSON_LINES, '{"out": 1.234, "temp": 5, "load": null}\n{"temp": 6, "out": 2}\n')
        )
    )
    np.testing.assert_array_equal(rows[9:11], [[5, np.nan, 1.234], [6, np.nan, 2]])


def test_numbered_channels_above_units(read_content):
    table = read_content("x-axis,1,2,4\nsecond,Volt,Volt,Ampere\n" + format_rows("{i}E-03,{},{},{}"))
    dataset = prepare_dataset([table], targets=["4"])
    assert (get_rows(table, "124"), dataset.input_names, dataset.period_seconds) == (ROWS, ("1", "2"), 0.001)


def test_settings_beside_the_data_are_excluded(read_content):
    settings = ["Record Length,24", "Source,CH2", "Scale,0.5", "Offset,0", *[","] * 20]
    text = "".join(
        map("{},,{}".format, settings, format_rows("{i}e-3,{0},").splitlines(keepends=True), strict=True)
    )
    dataset = prepare_dataset([read_content(text)], targets=["5"], series=True)
    assert dataset.targets.tolist() == [row[:1] for row in ROWS]
    assert dataset.excluded_columns == {"1": "text", "2": "mostly missing (20 of 24 rows)", "4": "time stamp"}


@pytest.mark.parametrize("delimiter", [",", " "])
@pytest.mark.parametrize("other", ["1.2 V", "1.2 kV"])
@pytest.mark.parametrize("count", [1, 20])
def test_mixed_units_are_rejected(read_content, delimiter, other, count):
    text = "y,u\n" + format_rows("{},{} mV") + f"3,{other}\n" * count + "4,5 mV\n"
    with pytest.raises(InputError, match=r"line \d+: '.*V' in column 'u' is not in '.?V'.*one unit"):
        prepare_dataset([read_content(text.replace(",", delimiter))], targets=["y"])


def test_files_with_different_units_are_rejected(read_content):
    tables = [read_content("y,u\n" + format_rows("{},{} " + unit)) for unit in ("mV", "V")]
    with pytest.raises(InputError, match=r"'u' is in 'mV' in .*log0.csv and in 'V' in .*log1.csv"):
        prepare_dataset(tables, targets=["y"])


def test_one_value_a_line_is_rejected(read_content):
    with pytest.raises(InputError, match="are on separate lines"):
        read_content(format_rows("temp = {} C\nload = {} kg"))


def test_failed_readings_are_not_a_message(read_content):
    with pytest.raises(InputError, match="line 10: 'ERR' in column 'temp'"):
        get_rows(read_content(insert_message(CLEAN, "ERR,ERR,ERR\n")))


@pytest.mark.parametrize("header", ["AI:0,AI:1,AI:2", "T=20,T=30,T=40", "400nm,410nm,420nm"])
def test_names_may_resemble_labels_or_quantities(read_content, header):
    assert get_rows(read_content(f"{header}\n{BODY}"), header.split(",")) == ROWS


def test_identifiers_stay_text(read_content):
    seats = "".join(f"{i}{'ABDEQ'[i % 5]},{line}" for i, line in enumerate(BODY.splitlines(keepends=True)))
    table = read_content("seat," + HEADER + seats)
    assert (table.get_column("seat").kind, get_rows(table)) == ("text", ROWS)


@pytest.mark.parametrize("second_header", ["\na,b,c\n", "out,load,temp\n"])
def test_two_large_tables_need_a_header_line(read_content, second_header):
    text = CLEAN + second_header + format_rows("{2},{1},{0}", ROWS[:12])
    with pytest.raises(InputError, match=r"24 rows from line 2, and another from line 2\d.*`header_line`"):
        read_content(text)
    assert get_rows(read_content(text, header_line=1)) == ROWS
    second = read_content(text, header_line=25 + second_header.count("\n"))
    assert get_rows(second, second.names[::-1]) == ROWS[:12]


def test_header_line_overrides_inference(read_content):
    assert get_rows(read_content("400,410,420\n" + BODY, header_line=1), ["400", "410", "420"]) == ROWS
    assert get_rows(read_content(CLEAN, header_line=0), "123") == ROWS
    assert get_rows(read_content("a,b\n1,2\n3,4\n\n" + CLEAN, header_line=1), "ab") == [[1, 2], [3, 4]]
    with pytest.raises(InputError, match="`header_line=99`"):
        read_content(CLEAN, header_line=99)


def test_delimiter_overrides_inference(read_content):
    assert get_rows(read_content(CLEAN.replace(",", "!"), delimiter="!")) == ROWS
    assert get_rows(read_content("1,5\n2,25\n", delimiter=";"), "1") == [[1.5], [2.25]]
    with pytest.raises(InputError, match="`delimiter`"):
        read_content(CLEAN.replace(",", "!"))


@pytest.mark.parametrize(("encoding", "name"), [("shift_jis", "温度"), ("cp1251", "Темп"), ("gbk", "温度")])
def test_garbled_header_names_the_encoding_option(read_content, encoding, name):
    content = CLEAN.replace("temp", name).encode(encoding)
    for targets in ([name], []):
        with pytest.raises(InputError, match="`encoding`"):
            prepare_dataset([read_content(content)], targets=targets)
    assert get_rows(read_content(content, encoding=encoding), [name, "load", "out"]) == ROWS


def test_gzip_is_limited_by_its_decompressed_size(read_content, monkeypatch):
    with pytest.raises(InputError, match="damaged gzip"):
        read_content(VARIANTS["gzip"][:-20])
    monkeypatch.setattr(records, "MAX_BYTES", 1 << 20)
    with pytest.raises(InputError, match="limit of 1 MiB"):
        read_content(gzip.compress(BODY.encode() * 10_000))


def test_interruptions_across_blocks(read_content, monkeypatch):
    monkeypatch.setattr(records, "_BLOCK_SIZE", 6_000)
    table = read_content((CLEAN + BOOT) * 60 + "\na,b\n" + "1,2\n" * 2_000)
    assert (get_rows(table), table.restarts.sum()) == (ROWS * 60, 59)


@pytest.mark.parametrize(
    "text",
    [HEADER + "20.5,900,-1", "temp:20.5,load:900,out:-1", "10:00:00.000 -> " + JSON_LINES.split("\n")[0]],
)
def test_parse_stream_text_reads_one_row(text):
    assert get_rows(parse_stream_text(text, "stream")[0]) == ROWS[:1]


def test_parse_stream_text_on_an_incomplete_stream():
    assert get_rows(parse_stream_text("20.5,900,-1\n", "stream")[0], "123") == ROWS[:1]
    assert get_rows(parse_stream_text(CLEAN + "1,2\n", "stream")[0])[-1][:2] == [1, 2]
    for text in ("", "\n", HEADER, "Logger ready\n" + HEADER):
        for options in (ReadOptions(), ReadOptions(header_line=1)):
            with pytest.raises(NoRowsError, match="stream"):
                parse_stream_text(text, "stream", options)
