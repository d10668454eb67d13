"""The read-only HTTP API and the viewer. No part of a request ever becomes part of a path."""

import itertools
import re
from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any, BinaryIO, Literal

import numpy as np
from fastapi import APIRouter, Depends, FastAPI, HTTPException, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, StreamingResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic_core import to_json

import gustfront
from gustfront.alerts import cap
from gustfront.alerts.lifecycle import Event
from gustfront.alerts.sites.pixels import pixel_at
from gustfront.core.errors import GustfrontError
from gustfront.core.grid import Box, Grid
from gustfront.core.times import format_time, match_times, parse_time
from gustfront.io.joining import where
from gustfront.service.live_scores import LeadSkill
from gustfront.service.outputs.store import StoredFile
from gustfront.service.state import ServiceState
from gustfront.service.web import map_images, schemas, series
from gustfront.service.web.basemap import basemap
from gustfront.service.web.content import Content
from gustfront.service.web.towns import NearTown, Town, towns_around
from gustfront.service.web.warnings import Warnings, warning_answers

_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
_POLICY = "default-src 'self'; img-src 'self' data: blob:; object-src 'none'; base-uri 'none'"

router = APIRouter(responses={"4XX": {"model": schemas.ErrorDetail}})


async def _service(request: Request) -> ServiceState:
    return request.app.state.service


Live = Annotated[ServiceState, Depends(_service)]
Which = Annotated[str, Query(max_length=40, description="`latest`, or a reference time.")]
Coordinate = Annotated[float | None, Query(allow_inf_nan=False)]


def make_app(service: ServiceState) -> FastAPI:
    app = FastAPI(
        title="gustfront",
        version=gustfront.__version__,
        description="Live nowcasts and warnings. Times are ISO 8601 in UTC.",
        # Their pages would load scripts from the internet.
        docs_url=None,
        redoc_url=None,
        exception_handlers={
            RequestValidationError: _bad_query,
            GustfrontError: _bad_request,
            FileNotFoundError: _gone,
        },
    )
    app.state.service = service
    app.include_router(router)
    leaflet = files("xstatic.pkg.leaflet") / "data"
    assets = {name: leaflet / name for name in ("leaflet.js", "leaflet.css")}
    for entry in (files("gustfront.service.web") / "viewer").iterdir():
        inner = entry.iterdir() if entry.is_dir() else ()
        assets |= {entry.name: entry} | {f"{entry.name}/{each.name}": each for each in inner}
    for name, asset in assets.items():
        path = "/" if name == "index.html" else f"/assets/{name}"
        if kind := _TYPES.get(Path(asset.name).suffix):
            app.add_route(path, _constant(asset.read_bytes(), kind), include_in_schema=False)
    return app


def _constant(body: bytes, media_type: str) -> Any:
    content = Content(body, media_type, {"Content-Security-Policy": _POLICY})

    async def answer(request: Request) -> Response:
        return content.answer(request)

    return answer


async def _bad_query(_: Request, error: RequestValidationError) -> Response:
    causes = (f"{each['loc'][-1]}: {each['msg']}" for each in error.errors())
    return JSONResponse({"detail": "; ".join(causes)}, 422)


async def _bad_request(_: Request, error: GustfrontError) -> Response:
    return JSONResponse({"detail": str(error)}, 400)


async def _gone(_: Request, error: FileNotFoundError) -> Response:
    return JSONResponse({"detail": "that file is no longer kept"}, 404)


def _find(service: ServiceState, which: str) -> StoredFile:
    items, latest = service.report.forecasts, service.latest
    if not items or latest is None:
        raise HTTPException(503 if which == "latest" else 404, "there is no forecast yet")
    if which == "latest":
        return latest
    times = np.array(list(items))
    return items[times[_index(times, _time(which, "forecast"), "no forecast from")]]


def _time(text: str, what: str) -> np.datetime64:
    # In a query, the plus of an offset arrives as a space.
    return parse_time(re.sub(r"(?<=:\d\d) (?=\d\d:?\d\d$)", "+", text), what)


def _index(times: np.ndarray, time: np.datetime64, lack: str) -> int:
    index = int(match_times(times, np.array([time]), None)[0])
    if index < 0:
        span = f"{format_time(times[0])} to {format_time(times[-1])}"
        raise HTTPException(404, f"there is {lack} {format_time(time)}; times run from {span} UTC")
    return index


@router.get("/health", responses={503: {"model": schemas.Health}})
async def health(service: Live, response: Response) -> schemas.Health:
    """The status is 503 if the newest forecast is stale, the feed is faulty, the forecast
    process has stopped, or forecasts or warnings cannot be published.
    """
    state = schemas.health(service)
    response.status_code = 200 if state.status == "ok" else 503
    return state


@router.get("/metrics", response_class=Response)
def metrics(service: Live) -> Response:
    """The service's metrics, for Prometheus."""
    schemas.metrics(service)
    return Response(generate_latest(service.metrics.registry), media_type=CONTENT_TYPE_LATEST)


@router.get("/api/status")
def status(service: Live) -> schemas.Status:
    """Health, the latest forecast, the recent observed times and the colour scales."""
    return schemas.status(service)


@router.get("/api/forecasts")
def forecasts(service: Live) -> list[schemas.Forecast]:
    """All the forecasts that are kept, newest first."""
    return [schemas.forecast(service, item) for item in service.report.forecasts.values()][::-1]


@router.get("/api/forecasts/{forecast}.nc", response_class=Response)
def forecast_file(service: Live, forecast: str) -> Response:
    """The CF NetCDF file of `latest`, or of a reference time."""
    stored = _find(service, forecast)
    file = stored.open()  # it may be replaced or deleted while it is sent
    headers = {
        "Content-Length": str(file.seek(0, 2)),
        "Content-Disposition": f'attachment; filename="{stored.path.name}"',
    }
    return StreamingResponse(_blocks(file), media_type="application/x-netcdf", headers=headers)


def _blocks(file: BinaryIO) -> Iterator[bytes]:
    with file:
        file.seek(0)
        yield from iter(lambda: file.read(2**20), b"")


@router.get("/api/forecasts/{forecast}")
async def forecast(service: Live, forecast: str) -> schemas.Forecast:
    """A description of the `latest` forecast, or of the one from a reference time."""
    return schemas.forecast(service, _find(service, forecast))


@router.get("/api/point")
async def point(
    service: Live,
    lat: Annotated[float | None, Query(ge=-90, le=90, allow_inf_nan=False)] = None,
    lon: Annotated[float | None, Query(ge=-180, le=360, allow_inf_nan=False)] = None,
    x: Coordinate = None,
    y: Coordinate = None,
    forecast: Which = "latest",
) -> series.Point:
    """The time series of the pixel at `lat` and `lon`, or at the grid's own `x` and `y`."""
    in_degrees = lat is not None or lon is not None
    east, north = (lon, lat) if in_degrees else (x, y)
    if east is None or north is None:
        raise HTTPException(422, "give both lat and lon, or both x and y")
    stored = _find(service, forecast)
    if in_degrees and stored.grid.crs is None:
        raise HTTPException(422, "the grid has no georeference; give x and y")
    if (pixel := pixel_at(stored.grid, east, north, in_degrees)) is None:
        place = f"lat {lat:g}, lon {lon:g}" if in_degrees else f"x {x:g}, y {y:g}"
        raise HTTPException(404, f"{place} is off the grid ({where(stored.grid)})")
    past = schemas.before(service, stored)
    if all(item.is_in_memory() for item in (stored, *past)):
        return series.point(service, stored, past, *pixel)
    return await run_in_threadpool(series.point, service, stored, past, *pixel)


@router.get("/api/stations", response_model=series.Stations)
def stations(
    service: Live,
    name: Annotated[str | None, Query(max_length=200, description="Only this station.")] = None,
    forecast: Which = "latest",
) -> Response:
    """Each station's last reading, and the forecast for the station itself."""
    stored = _find(service, forecast)
    if "station" not in stored.variables:
        raise HTTPException(404, "this forecast is not made from stations")
    names = [str(each).casefold() for each in stored.coordinates["station"]]
    chosen = [i for i, each in enumerate(names) if name is None or each == name.strip().casefold()]
    if not chosen:
        raise HTTPException(404, f"there is no station {name!r}")
    return Response(
        to_json(series.stations(service, stored, chosen)), media_type="application/json"
    )


@router.get("/api/warnings", response_model=Warnings)
async def warnings(service: Live, request: Request) -> Response:
    """Every rule at every site. If there is no current forecast, all are `unknown`."""
    return warning_answers(service).listed.answer(request)


@router.get("/api/warnings.geojson", response_class=Response)
async def warning_areas(service: Live, request: Request) -> Response:
    """The sites, and the areas where their rules are met, in longitude and latitude."""
    return warning_answers(service).geojson.answer(request)


@router.get(f"/api/{cap.FEED}", response_class=Response)
def cap_feed(service: Live) -> Response:
    """An Atom feed of the CAP messages that are in force or have just ended."""
    return _own_file(service.folder, cap.FEED, cap.ATOM_TYPE)


@router.get(f"/api/{cap.MESSAGES}/{{name}}.xml", response_class=Response)
def cap_message(service: Live, name: str) -> Response:
    """One CAP 1.2 message, as the feed links to it."""
    if not cap.MESSAGE_NAME.fullmatch(f"{name}.xml"):
        raise HTTPException(404, "there is no such message")
    return _own_file(service.folder / cap.MESSAGES, f"{name}.xml", cap.CAP_TYPE)


def _own_file(folder: Path, name: str, kind: str) -> Response:
    for path in folder.iterdir() if folder.is_dir() else ():
        if path.name == name and not path.is_symlink():
            return Response(path.read_bytes(), media_type=kind)
    raise HTTPException(404, f"there is no {name}: only warnings at sites are written as CAP")


@router.get("/api/warnings/log")
def warning_log(service: Live, limit: Annotated[int, Query(ge=1, le=1000)] = 100) -> list[Event]:
    """The last events, newest first."""
    return list(itertools.islice(service.warning_log.recent(), limit))


@router.get("/api/towns")
def towns(service: Live, name: Annotated[str, Query(max_length=200)]) -> list[Town]:
    """Towns on or near the grid whose name has a word that starts with `name`."""
    grid = _find(service, "latest").grid
    return towns_around(map_images.extent(grid)).named(name) if grid.crs else []


@router.get("/api/towns/nearest")
def nearest_town(
    service: Live,
    lat: Annotated[float, Query(ge=-90, le=90)],
    lon: Annotated[float, Query(ge=-180, le=360)],
) -> NearTown | None:
    """The town to name a place by. It is null if no town is near."""
    grid = _find(service, "latest").grid
    return towns_around(map_images.extent(grid)).around(lat, lon) if grid.crs else None


@router.get("/api/skill")
async def skill(service: Live) -> list[LeadSkill]:
    """The scores of the last 24 hours' forecasts, and those of persistence."""
    return service.report.skill


@router.get(
    "/api/map.png", response_class=Response, responses={200: {"content": {"image/png": {}}}}
)
def map_image(
    service: Live,
    time: Annotated[str, Query(max_length=40, description="A valid or an observed time.")] = "",
    forecast: Which = "latest",
    threshold: Annotated[
        float | None,
        Query(allow_inf_nan=False, description="Draw the probability of reaching this."),
    ] = None,
    layer: Annotated[
        Literal["field", "total", "estimate"],
        Query(
            description="`total` is the rain of the period that holds `time`. "
            "`estimate` is the present, with its gaps filled."
        ),
    ] = "field",
    bbox: Annotated[str, Query(max_length=120, description="West,south,east,north.")] = "",
    width: Annotated[int, Query(ge=1, le=map_images.MAX_SIDE)] = 1024,
    version: Annotated[str, Query(description="The file's version, to allow caching.")] = "",
) -> Response:
    """A transparent picture in Web Mercator. By default it shows the whole grid at the first lead.

    A time up to the reference time gives what was observed. `X-Bounds` gives the picture's edges.
    """
    stored = _find(service, forecast)
    if forecast == "latest" and (why_not := service.not_current()):
        raise HTTPException(503, f"{why_not}; to see it, give its time as `forecast`")
    usual = stored.time if layer == "estimate" else stored.times[0]
    wanted, observed = _time(time, "time") if time else usual, service.report.observed
    if layer != "field" and threshold is not None:
        raise HTTPException(422, f"the layer {layer} takes no threshold")
    if layer == "field" and wanted <= stored.time and observed:
        times = np.array(list(observed))
        stored = observed[times[_index(times, wanted, "no observed frame for")]]
    plane = _plane(stored, layer, wanted, threshold)
    box = _box(bbox, stored.grid) if bbox else map_images.extent(stored.grid)
    height = map_images.height_for(stored.grid, box, width)
    if height > map_images.MAX_SIDE:
        width, height = max(width * map_images.MAX_SIDE // height, 1), map_images.MAX_SIDE
    headers = {
        "X-Bounds": ",".join(map(repr, map(float, box))),
        "Cache-Control": "max-age=3600" if version == stored.version else "no-store",
    }
    image = map_images.picture(stored, plane, box, (height, width))
    return Response(image, media_type="image/png", headers=headers)


def _plane(
    stored: StoredFile, layer: str, time: np.datetime64, threshold: float | None
) -> map_images.Plane:
    scale = map_images.field_scale(stored.quantity.name)
    if layer == "estimate":
        if "present_observed" not in stored.variables or time != stored.time:
            raise HTTPException(404, f"there is no estimate for {format_time(time)} UTC")
        return map_images.Plane("present", (), scale)
    if layer == "total":
        period = int(np.searchsorted(stored.total_ends, time))
        if time <= stored.time or period == len(stored.total_ends):
            raise HTTPException(404, f"there is no total for {format_time(time)} UTC")
        return map_images.Plane("accumulation", (period,), map_images.TOTAL_SCALE)
    index = _index(stored.times, time, "no lead for")
    if threshold is None:
        return map_images.Plane(stored.quantity.name, (index,), scale)
    rows = np.flatnonzero(np.isclose(stored.thresholds, threshold, rtol=1e-4))
    if not len(rows):
        held = ", ".join(f"{level:g}" for level in stored.thresholds) or "none"
        raise HTTPException(404, f"there is no probability of {threshold:g}; thresholds: {held}")
    return map_images.Plane("probability", (int(rows[0]), index), map_images.CHANCE_SCALE)


def _box(text: str, grid: Grid) -> Box:
    try:
        west, south, east, north = map(float, text.split(","))
    except ValueError:
        raise HTTPException(422, "bbox: write it as west,south,east,north") from None
    wide, tall = (720, map_images.MAX_LATITUDE + 0.01) if grid.crs else (1e9, 1e9)
    if not (-wide <= west < east <= wide and -tall <= south < north <= tall):
        order = "west must be less than east, and south less than north"
        raise HTTPException(422, f"bbox: {order}, and all four must be on the map")
    return west, south, east, north


@router.get("/api/basemap.geojson", response_class=Response)
def land_and_towns(service: Live, request: Request) -> Response:
    """The land, lakes, coasts and borders (GSHHG) and towns (GeoNames) around the grid."""
    return basemap(_find(service, "latest").grid).answer(request)
