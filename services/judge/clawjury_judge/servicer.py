"""`JudgeService`."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import grpc
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from clawjury import jobs, protojson, telemetry
from clawjury.digests import digest_of
from clawjury.errors import EvidenceError, InputError
from clawjury.keys import format_key
from clawjury.receipts import ReceiptKeys
from clawjury.rpc import Context
from clawjury.runner import Runner
from clawjury.seals import JOB_SEAL, VERDICT_SEAL, Seal
from clawjury.v1 import judge_service_pb2 as pb
from clawjury.v1.judge_service_pb2_grpc import JudgeServiceServicer
from clawjury.v1.task_pb2 import Task
from clawjury.v1.trial_pb2 import Chunk, Manifest
from clawjury_judge import grading
from clawjury_judge.case import Case, Fetch, Panel


@asynccontextmanager
async def _panel(start: pb.StartGrading, task: Task) -> AsyncIterator[Panel | None]:
    if not (start.HasField("judging") and task.HasField("browser")):
        yield None
        return
    # Most jobs have no judge, and should not wait for an HTTP client to load.
    from clawjury.models import wire
    from clawjury.models.caller import Caller

    judging = start.judging
    async with Caller(wire.settings_of(judging.model, start.judge_keys)) as caller:
        yield Panel(caller, judging.evaluate_all, judging.references.get(task.id, ""))


class Judge(JudgeServiceServicer):
    def __init__(self, key: Ed25519PrivateKey, receipt_keys: ReceiptKeys, runner: Runner) -> None:
        self._key, self._receipt_keys, self._runner = key, receipt_keys, runner

    async def GetKey(self, request: pb.GetKeyRequest, context: object) -> pb.GetKeyResponse:
        return pb.GetKeyResponse(public_key=format_key(self._key.public_key()))

    async def SealJob(self, request: pb.SealJobRequest, context: object) -> pb.SealJobResponse:
        claims = {"job_id": request.job_id, "number": request.number, "complete": request.complete}
        seal = Seal(JOB_SEAL, {file.path: file.digest for file in request.files}, claims)
        return pb.SealJobResponse(seal=seal.sign(self._key))

    async def Grade(  # type: ignore[override]  # The stubs know only the style that yields.
        self,
        requests: AsyncIterator[pb.GradeRequest],
        context: Context,
    ) -> None:
        async def fetch(digest: str) -> bytes:
            await context.write(pb.GradeResponse(wanted_digest=digest))
            pieces = []
            while piece := (await anext(requests, pb.GradeRequest())).file.data:
                pieces.append(piece)
            if digest_of(data := b"".join(pieces)) != digest:
                raise EvidenceError(f"the file that was sent does not have the digest {digest}")
            return data

        start = (await anext(requests, pb.GradeRequest())).start
        try:
            await context.write(pb.GradeResponse(sealed=await self._grade(start, fetch)))
        except (ValueError, EvidenceError, InputError) as error:
            await context.abort(grpc.StatusCode.INVALID_ARGUMENT, f"cannot grade this trial: {error}")

    async def _grade(self, start: pb.StartGrading, fetch: Fetch) -> pb.SealedVerdict:
        manifest = protojson.loads(start.manifest, Manifest)
        try:
            with telemetry.span("grade", manifest.traceparent) as span:
                task = protojson.loads(await fetch(manifest.trial.task_digest), Task)
                async with _panel(start, task) as panel:
                    case = Case(task, manifest, fetch, self._receipt_keys, self._runner, panel)
                    verdict = await grading.grade(case)
        finally:
            spans = telemetry.take_spans(span)
        files = {jobs.RESULT: protojson.dumps(verdict), telemetry.SPANS: spans}
        if panel and panel.caller.questions:
            files[jobs.JUDGE_LOG] = panel.caller.transcript()
        digests = {
            **{file.path: file.digest for file in manifest.files},
            jobs.MANIFEST: digest_of(start.manifest),
            **{f"{jobs.verdict_path(start.number)}/{name}": digest_of(data) for name, data in files.items()},
        }
        claims = {"trial": protojson.to_dict(manifest.trial, sparse=True), "number": start.number}
        files[jobs.SEAL] = Seal(VERDICT_SEAL, digests, claims).sign(self._key)
        return pb.SealedVerdict(
            verdict=verdict, files=[Chunk(name=name, data=data) for name, data in files.items()]
        )
