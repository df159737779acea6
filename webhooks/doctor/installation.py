"""Whether the API server knows of us, trusts us and reaches us."""

from collections.abc import AsyncIterator
from datetime import UTC, datetime, timedelta
from typing import Any

from certs.issuing import CertificateError, bundle_expires
from certs.rotation import Stage
from webhooks.cluster.certificates.secret import CertificateSecret, DamagedSecret
from webhooks.cluster.client import ApiError
from webhooks.cluster.configurations import registrar
from webhooks.doctor.diagnosis import Diagnosis, Examination, failure, fine, warning
from webhooks.errors import UserError
from webhooks.kube import kinds
from webhooks.messages.text import plural
from webhooks.registration import GUARD_PREFIX, NAME, PROBE, Options, Target, webhooks

_REGISTER = "Run `kube-admit register`, or start the server with --register"
_SEE_SERVER = "Check that a replica is ready, and read its log"
_HARMLESS_POD = {
    "containers": [
        {
            "name": "probe",
            "image": "probe",
            "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
        }
    ],
    "securityContext": {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}},
}


async def registration(exam: Examination) -> AsyncIterator[Diagnosis]:
    if await registrar.is_paused(exam.api, exam.install_namespace):
        yield failure("paused by `kube-admit unregister`, so nothing is guarded", "Run `kube-admit register` to resume")
        return
    present = await registrar.registered(exam.api)
    for kind, needed in webhooks(exam.policy, Options(Target(exam.install_namespace)), b"").items():
        if kind not in present:
            yield failure(f"{kind.name} {NAME} does not exist", _REGISTER)
        elif list(map(_coverage, needed)) != [
            _coverage(hook) for hook in present[kind].webhooks if not _is_guard(hook)
        ]:
            yield failure(f"{kind.name} {NAME} is not what this policy needs", _REGISTER)
        else:
            yield fine(f"{kind.name} {NAME} has the {plural(len(needed), 'webhook')} that the policy needs")


def _is_guard(hook: dict[str, Any]) -> bool:
    return bool(hook["name"].startswith(GUARD_PREFIX))


async def outage(exam: Examination) -> AsyncIterator[Diagnosis]:
    validating = (await registrar.registered(exam.api)).get(kinds.VALIDATING)
    hooks = validating.webhooks if validating else []
    guards = sum(map(_is_guard, hooks))
    for hook in hooks:
        name, failure_policy = hook["name"].partition(".")[0], hook["failurePolicy"]
        if name == "node-updates":
            yield fine(f"the failure policy for nodes is {failure_policy}")
        elif name == "pods" and guards:
            yield fine(
                f"the failure policy for pods is guarded, by {plural(guards, 'guard')}: while no replica "
                "answers, those that provably keep the rules start"
            )
        elif name == "pods" and failure_policy == "Fail":
            yield fine(
                "the failure policy for pods is Fail: while no replica answers, all are "
                "refused. `guarded` would let good ones start"
            )
        elif name == "pods":
            yield fine("the failure policy for pods is Ignore: while no replica answers, all start unchecked")


def _coverage(hook: dict[str, Any]) -> object:
    """Not the whole namespaceSelector: some managed clusters append to it."""
    exempt = hook.get("namespaceSelector", {}).get("matchExpressions", [])[:1]
    resources = [(rule["operations"], rule["resources"]) for rule in hook.get("rules", ())]
    return hook["name"], resources, [each for each in exempt if each["key"] == kinds.NAMESPACE_NAME_LABEL]


async def certificates(exam: Examination) -> AsyncIterator[Diagnosis]:
    now = datetime.now(UTC)
    clients = await registrar.registered_clients(exam.api)
    for bundle in {client.ca_bundle for client in clients}:
        try:
            expires = bundle_expires(bundle)
        except CertificateError as error:
            yield failure(f"a registered caBundle {error}", _REGISTER)
            return
        if expires < now + timedelta(days=7):
            yield failure(f"the registered CA expires on {expires:%Y-%m-%d}", "Run `kube-admit certs rotate --ca`")
    try:
        state = await CertificateSecret(exam.api, exam.install_namespace).read()
    except ApiError:
        raise
    except DamagedSecret as error:
        problem, _, remedy = str(error).rpartition(". ")
        yield failure(problem, remedy)
        return
    except UserError as error:
        yield fine(f"the leaf is not checked, as is right with --cert-dir: {str(error).partition('. ')[0]}")
        return
    if now > state.leaf.renews + timedelta(hours=1):
        diagnose = failure if now > state.leaf.expires - timedelta(days=3) else warning
        message = f"the leaf is overdue for renewal, with its end on {state.leaf.expires:%Y-%m-%d}"
        yield diagnose(message, f"{_SEE_SERVER}, or run `kube-admit certs rotate`")
    else:
        yield fine(
            f"the leaf expires on {state.leaf.expires:%Y-%m-%d}, and its CA on {state.authority.expires:%Y-%m-%d}"
        )
    if state.stage is not Stage.STEADY:
        yield warning(
            f"a CA change is at the stage {state.stage}", "Wait, or finish it with `kube-admit certs rotate --ca`"
        )
    for host, bundle in {(client.target(exam.install_namespace).host, client.ca_bundle) for client in clients}:
        if not state.leaf.is_signed_by(bundle):
            yield failure("the registered caBundle does not trust the Secret's leaf", _REGISTER)
        elif not state.leaf.serves(host):
            yield failure(
                f"the leaf is not for {host}", "Start the server with the --url or --service that is registered"
            )
        else:
            yield fine(f"the registered caBundle trusts the leaf for {host}")


async def end_to_end(exam: Examination) -> AsyncIterator[Diagnosis]:
    metadata = {"generateName": "kube-admit-doctor-", "annotations": {PROBE: "doctor"}}
    if exam.policy.pod_sections:
        if exam.policy.exempts(exam.pod_namespace, exam.install_namespace):
            yield warning(f"namespace {exam.pod_namespace} is exempt, so no pod was tried", "Name another with -n")
            return
        kind, path, body = (
            "pod",
            kinds.POD.path("", exam.pod_namespace),
            kinds.POD.manifest(metadata=metadata, spec=_HARMLESS_POD),
        )
    elif exam.policy.sections:
        kind, path, body = "node", kinds.NODE.path(), kinds.NODE.manifest(metadata=metadata)
    else:
        return
    try:
        warnings = await exam.api.dry_run(path, body)
    except ApiError as error:
        if "failed calling webhook" in str(error) and "kube-admit.io" in str(error):
            remedy = f"{_SEE_SERVER}. `kube-admit unregister` lets pods in meanwhile"
            yield failure(f"a dry-run {kind} failed: {str(error).rpartition('failed to call webhook: ')[2]}", remedy)
        elif 'kube-admit.io" denied the request' in str(error):
            yield fine(f"a dry-run {kind} reached kube-admit, and the policy denied it")
        else:
            yield warning(f"a dry-run {kind} was refused by something else: {error}", "Try another namespace with -n")
        return
    if any(PROBE in each for each in warnings):
        yield fine(f"a dry-run {kind} went through kube-admit")
    else:
        yield failure(f"a dry-run {kind} was admitted without reaching kube-admit", _SEE_SERVER)
