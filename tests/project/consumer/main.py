"""The job of main.cpp, on the installed package."""

import plimsoll as pl

stream = pl.Device.open("host", budget="4 MiB").make_stream()
fits = pl.Array(1000, "float64", stream)
try:
    pl.Array(1_000_000, "float64", stream)
except pl.OutOfMemory as error:
    assert error.shortage.requested_bytes == 8_000_000
else:
    raise SystemExit("8 MB were granted under a budget of 4 MiB")
