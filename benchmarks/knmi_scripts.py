"""KNMI files to a forecast file without gustfront: `pysteps FOLDER OUT` or `floor FOLDER OUT`.

Both make 24 leads from the last three files, and import only what they use.
"""

import sys
from pathlib import Path

LEADS = 24


def with_pysteps(files: list[Path], out: Path) -> None:
    from datetime import datetime

    import numpy as np
    from pysteps import io, motion, nowcasts
    from pysteps.utils import conversion, transformation

    times = [datetime.strptime(path.stem[-12:], "%Y%m%d%H%M") for path in files]
    options = {"qty": "ACRR", "accutime": 5.0, "pixelsize": 1000.0}
    importer = io.get_method("knmi_hdf5", "importer")
    rain, _, about = io.read_timeseries((list(map(str, files)), times), importer, **options)
    rain, about = conversion.to_rainrate(rain, about)
    decibels, _ = transformation.dB_transform(rain, about, threshold=0.1, zerovalue=-15.0)
    velocity = motion.get_method("LK")(decibels)
    decibels[~np.isfinite(decibels)] = -15.0
    moved = nowcasts.get_method("extrapolation")(decibels[-1], velocity, LEADS)
    forecast = transformation.dB_transform(moved, threshold=-10.0, inverse=True)[0]
    exporter = io.initialize_forecast_exporter_netcdf(
        str(out.parent), out.stem, times[-1], 5, LEADS, rain.shape[1:], about
    )
    io.export_forecast_dataset(forecast, exporter)
    io.close_forecast_files(exporter)


def floor(files: list[Path], out: Path) -> None:
    """Imports, reading and writing, with no forecast between."""
    sys.modules["dask"] = None  # or xarray imports it
    import cv2  # noqa: F401
    import h5py
    import numpy as np
    import xarray as xr

    codes = [h5py.File(path)["image1/image_data"][()] for path in files][-1]
    rain = np.where(codes == 65535, np.nan, codes * 0.12).astype(np.float32)
    leads = xr.DataArray(np.stack([rain] * LEADS), name="rain_rate")
    leads.to_netcdf(out, encoding={"rain_rate": {"zlib": True, "complevel": 1}})


if __name__ == "__main__":
    script = {"pysteps": with_pysteps, "floor": floor}[sys.argv[1]]
    script(sorted(Path(sys.argv[2]).glob("*.h5"))[-3:], Path(sys.argv[3]))
