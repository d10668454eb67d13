from tests.service.conftest import receiver  # noqa: F401
