"""Files in the layouts of FY-4B, ERA5 and AERONET, built from the facts of each format."""

import netCDF4
import numpy as np
import pyproj
import rasterio
import xarray as xr

START = np.datetime64("2023-04-30T05:00:00")
MINUTE = np.timedelta64(60, "s")
SURFACE = {
    "u10": (9.0, "m s**-1"),
    "v10": (0.0, "m s**-1"),
    "u100": (13.5, "m s**-1"),
    "v100": (0.0, "m s**-1"),
    "t2m": (295.0, "K"),
    "skt": (305.0, "K"),
    "swvl1": (0.02, "m**3 m**-3"),
    "blh": (1500.0, "m"),
    "tcc": (0.25, "(0 - 1)"),
    "ssrd": (1_800_000.0, "J m**-2"),
}


def plume(lon, lat):
    return 0.2 + 2 * np.exp(-((lon - 83) ** 2) / 4 - (lat - 39) ** 2)


def write_fy4b(folder, time, satellite=133.0, aod=plume, wavelengths=None, labelled=True):
    """A regional file around the Taklimakan. `aod` is of lon and lat, or is the stored image."""
    top, left = (370, 360) if satellite == 133 else (330, 730)
    lines, columns = np.mgrid[top : top + 220, left : left + 400]
    if callable(aod):
        view = pyproj.Proj(f"+proj=geos +h=35785863 +a=6378137 +b=6356752.3 +lon_0={satellite}")
        x, y = (np.radians(n * 65536 / 10233137) for n in (columns - 1373.5, 1373.5 - lines))
        lon, lat = view(x * 35785863, y * 35785863, inverse=True)
        aod = np.where(np.isfinite(lon), aod(lon.clip(0, 180), lat.clip(0, 90)), 65535)
    stamps = [f"{(time + n * MINUTE).item():%Y%m%d%H%M%S}" for n in (0, 14)]
    name = f"FY4B-_AGRI--_N_REGC_{satellite * 10:.0f}E_L2-_LDA-_MULT_NOM_{'_'.join(stamps)}"
    path = folder / f"{name}_4000M_V0001.NC"
    with netCDF4.Dataset(path, "w") as file:
        dims = ("x", "y")
        for dim, size in zip(dims, lines.shape, strict=True):
            file.createDimension(dim, size)
        if wavelengths:
            dims += (file.createDimension("z", len(wavelengths)).name,)
            aod = aod[..., None] * 0.55 / np.array(wavelengths)
            if labelled:
                file.createVariable("wavelength", "f4", "z")[:] = wavelengths
        variable = file.createVariable("AOD", "f4", dims)
        variable[:], variable.FillValue = aod, np.float32(-999)
        file.createVariable("nominal_satellite_subpoint_lon", "f4")[...] = satellite
        extent = file.createVariable("geospatial_lat_lon_extent", "f4")
        extent.begin_line_number, extent.begin_pixel_number = np.uint16(top), np.uint16(left)
    return path


def era5(fields=SURFACE, hours=range(4), west=73.0, levels=None):
    """In the new layout. A value is a number, or an array that broadcasts."""
    coords = {"valid_time": (START + 60 * MINUTE * np.array(hours)).astype("datetime64[ns]")}
    if levels:
        coords["model_level"] = np.array(levels, float)
    coords |= {"latitude": np.arange(44, 33, -0.5), "longitude": west + np.arange(0, 19, 0.5)}
    shape = [len(axis) for axis in coords.values()]
    variables = {
        name: (tuple(coords), np.broadcast_to(np.float32(value), shape), {"units": unit})
        for name, (value, unit) in fields.items()
    }
    return xr.Dataset(variables, coords | {"number": 0}, {"GRIB_centre": "ecmf"})


def write_land_cover(path, codes):
    corner = rasterio.Affine(19 / codes.shape[1], 0, 73, 0, -11 / codes.shape[0], 44)
    with rasterio.open(
        path, "w", "GTiff", *codes.shape[::-1], 1, "EPSG:4326", corner, "uint8"
    ) as f:
        f.write(codes.astype(np.uint8), 1)


def aeronet_text(rows, lon=83.0, lat=39.0):
    """Of (time, AOD at 500 nm, AOD at 440 nm, exponent)."""
    lines = [
        "AERONET Version 3;",
        "Version 3: AOD Level 1.5",
        "AERONET_Site,Date(dd:mm:yyyy),Time(hh:mm:ss),AOD_551nm,AOD_500nm,AOD_440nm,AOD_Empty,"
        "AOD_Empty,440-870_Angstrom_Exponent,Site_Latitude(Degrees),Site_Longitude(Degrees)",
    ]
    for time, at_500, at_440, exponent in rows:
        clock = f"{time.item():%d:%m:%Y,%H:%M:%S}"
        lines.append(f"Tarim,{clock},-999.,{at_500},{at_440},-999.,-999.,{exponent},{lat},{lon}")
    return "\n".join(lines) + "\n"
