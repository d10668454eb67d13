"""Small files in SEVIR's layout."""

import h5py
import numpy as np
import pandas as pd
import pyproj

from tests.weather import showers

PROJECTION = "+proj=laea +lat_0=38 +lon_0=-98 +units=m +a=6370997.0 +ellps=sphere "
OFFSETS = ":".join(map(str, range(-120, 121, 5)))
DAYS = ["2018-05-01", "2018-08-01", "2019-03-01", "2019-07-01", "2019-08-01"]


def codes_of(seed, side=16):
    """`(y, x, time)`, as stored."""
    frames = showers((side, side), range(49), (0.1, 0.05), seed=seed)
    return (frames.transpose(1, 2, 0) * 45).clip(0, 254).astype(np.uint8)


def write_sevir(folder, days=DAYS, codes=None, side=16, **columns):
    """An event at noon of each day. `columns` replace the catalogue's, row by row."""
    to_lonlat = pyproj.Proj(PROJECTION)
    ids = columns.pop("id", [f"S{number}" for number in range(len(days))])
    rows = []
    for number, day in enumerate(days):
        name = f"vil/{day[:4]}/SEVIR_VIL_STORMEVENTS_{day[:4]}_0101_1231.h5"
        west, south = to_lonlat(1e5 * (number % 20), 2e5, inverse=True)
        east, north = to_lonlat(1e5 * (number % 20) + 1e3 * side, 2e5 + 1e3 * side, inverse=True)
        rows.append(
            {"id": ids[number], "file_name": name}
            | {"file_index": sum(row["file_name"] == name for row in rows), "img_type": "vil"}
            | {"time_utc": f"{day} 12:00:00", "minute_offsets": OFFSETS, "event_type": ""}
            | {"llcrnrlat": south, "llcrnrlon": west, "urcrnrlat": north, "urcrnrlon": east}
            | {"proj": PROJECTION, "pct_missing": 0.0}
        )
    table = pd.DataFrame(rows)
    for name, own in table.groupby("file_name"):
        (folder / "data" / name).parent.mkdir(parents=True, exist_ok=True)
        with h5py.File(folder / "data" / name, "w") as file:
            file["id"] = own["id"].to_numpy("S10")
            stored = file.create_dataset("vil", (len(own), side, side, 49), np.uint8)
            for index, number in enumerate(own.index):
                stored[index] = codes_of(number, side) if codes is None else codes[number]
    others = table.assign(img_type="lght", file_name="lght/x.h5", minute_offsets="")
    pd.concat([table.assign(**columns), others]).to_csv(folder / "CATALOG.csv", index=False)
    return folder
