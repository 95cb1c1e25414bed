"""Reading an elevation model: a GeoTIFF or an SRTM tile."""

from __future__ import annotations

import re
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from uav_detection.core.camera import Values
from uav_detection.errors import UavDetectionError
from uav_detection.geo.terrain import Terrain

MAX_MEGAPIXELS = 100
_LOWEST, _HIGHEST = -1000, 9000  # metres. Beyond them lie only marks for voids, such as -9999.
_FOOT = 0.3048


def _check(path: Path, file: Any) -> None:
    if not file.crs or not (file.crs.is_geographic or file.crs.is_projected):
        raise UavDetectionError(f"The terrain {path} does not say where on the globe it lies.")
    if file.count > 2 or file.dtypes[0] == "uint8":  # a second band is a mask
        raise UavDetectionError(f"The terrain {path} holds a picture, and no heights.")
    if min(file.shape) < 2 or file.width * file.height > MAX_MEGAPIXELS * 10**6:
        raise UavDetectionError(
            f"The terrain {path} has {file.width}x{file.height} cells. It needs 2x2 at least, and "
            f"{MAX_MEGAPIXELS} million at most: crop or resample it, as with gdalwarp."
        )


def read_terrain(path: Path) -> Terrain:
    try:
        import rasterio
        import rasterio.warp
    except ModuleNotFoundError as error:
        raise UavDetectionError(
            f"{error}. In the project's folder, run `pip install '.[terrain]'`."
        ) from error
    if not path.is_file():
        raise UavDetectionError(f"The terrain {path} is not a file.")
    # Other formats of GDAL's can refer to files on the network.
    driver = "SRTMHGT" if re.search(r"\.hgt(\.zip|\.gz)?$", path.name, re.I) else "GTiff"
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
            with rasterio.open(path.absolute(), driver=driver) as file:
                _check(path, file)
                heights = file.read(1, masked=True, out_dtype="float32").filled(np.nan)
                unit = _FOOT if re.search("ft|f(oo|ee)t", file.units[0] or "", re.I) else 1
                heights *= file.scales[0] * unit
                heights += file.offsets[0] * unit
                crs, inverse = file.crs, np.reshape(tuple(~file.transform), (3, 3))
    except (rasterio.errors.RasterioError, OSError) as error:
        raise UavDetectionError(
            f"The terrain {path} is cut off, or is no GeoTIFF and no SRTM tile with a name like "
            f"N47E008.hgt: {error}"
        ) from error
    heights[(heights < _LOWEST) | (heights > _HIGHEST)] = np.nan
    if np.isnan(heights).all():
        raise UavDetectionError(f"The terrain {path} has only voids.")
    globe = rasterio.crs.CRS.from_epsg(4326)

    def to_cells(coordinates: Values) -> Values:
        try:
            places = rasterio.warp.transform(globe, crs, coordinates[:, 1], coordinates[:, 0])
        except Exception:  # GDAL's own types, for a place that the projection cannot show
            return np.full_like(coordinates, np.nan)
        return np.asarray(np.transpose(places) @ inverse[:2, :2].T + inverse[:2, 2])

    limits = float(np.nanmin(heights)), float(np.nanmax(heights))
    return Terrain(path.name, heights, limits, to_cells)
