"""The three APIs, read but never translated."""

from clawjury.models.settings import PATHS
from clawjury_orchestrator.gateway.apis.anthropic import Messages
from clawjury_orchestrator.gateway.apis.base import Api
from clawjury_orchestrator.gateway.apis.chat import Chat
from clawjury_orchestrator.gateway.apis.responses import Responses

BY_PATH: dict[str, type[Api]] = {PATHS[api.name]: api for api in (Chat, Responses, Messages)}
