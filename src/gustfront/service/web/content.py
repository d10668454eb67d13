"""Answers that many requests share, so that each is compressed only once."""

import gzip
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from fastapi import Request, Response


@dataclass(frozen=True)
class Content:
    body: bytes
    media_type: str
    headers: Mapping[str, str] = field(default_factory=dict)

    @cached_property
    def _compressed(self) -> bytes:
        return gzip.compress(self.body, 2)

    def answer(self, request: Request) -> Response:
        body, headers = self.body, {**self.headers, "Vary": "Accept-Encoding"}
        if "gzip" in request.headers.get("Accept-Encoding", ""):
            body, headers["Content-Encoding"] = self._compressed, "gzip"
        return Response(body, headers=headers, media_type=self.media_type)
