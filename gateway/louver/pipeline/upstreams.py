"""All that a gateway calls over HTTP under one policy: language models, classifiers and workers."""

import asyncio

from louver.pipeline.gateway import Gateway
from louver.pipeline.models.classifiers import Classifiers
from louver.pipeline.models.language import LanguageModels
from louver.pipeline.workers import Workers


class Upstreams:
    def __init__(self, gateway: Gateway, previous: "Upstreams | None") -> None:
        models, classifiers = (previous.models, previous.classifiers) if previous else (None, None)
        self.models: LanguageModels = LanguageModels(gateway, models)
        self.classifiers: Classifiers = Classifiers(gateway.policy, classifiers)
        self.workers = Workers(gateway)

    async def close(self) -> None:
        await asyncio.gather(self.models.close(), self.classifiers.close(), self.workers.close())
