"""What it costs to bring changes of Services to a thousand kube-proxies."""

import time
from contextlib import closing
from urllib.parse import urlencode

from bench.gateway.figures import CHURN_CHANGES, CHURN_WATCHES, Figure, Sample
from bench.gateway.trial import Trial
from bench.usage import cpu_seconds
from tests.harness.session import Session

_SERVICES = "/api/v1/namespaces/default/services"
_PROTOBUF = "application/vnd.kubernetes.protobuf, */*"
_AS_KUBE_PROXY_ASKS = {
    "watch": "true",
    "allowWatchBookmarks": "true",
    "labelSelector": "!service.kubernetes.io/service-proxy-name",
    "fieldSelector": "spec.clusterIP!=None",
    "timeoutSeconds": "450",
}
# Long enough for each change to be sent by itself, which is the dearest way.
_SECONDS_BETWEEN_CHANGES = 0.1


def measure(trial: Trial) -> Sample:
    lab, apiserver = trial.cluster.lab, trial.cluster.apiserver
    ports = [{"name": "http", "port": 80, "targetPort": 8080}, {"name": "https", "port": 443}]
    metadata = {"generateName": "shop-", "labels": {"app.kubernetes.io/name": "shop"}}
    spec = {"ports": ports, "selector": {"app": "shop"}}
    made = lab.api("POST", _SERVICES, {"metadata": metadata, "spec": spec})["metadata"]
    service = f"{_SERVICES}/{made['name']}"
    query = urlencode({**_AS_KUBE_PROXY_ASKS, "resourceVersion": made["resourceVersion"]})
    target = f"/api/v1/services?{query}"
    command = "watch", "--connections", CHURN_WATCHES, "--events", 1 + CHURN_CHANGES
    proxy = [trial.door.pid] if trial.door.pid else []

    with closing(Session(lab.https(apiserver, lab.admin))) as session:

        def change(number: int) -> None:
            session.call("PATCH", service, {"metadata": {"annotations": {"change": str(number)}}})

        change(0)
        with trial.in_background(target, *command, "--accept", _PROTOBUF) as it:
            it.wait_for_log('"events": 1}')
            time.sleep(1)
            before = cpu_seconds([apiserver.pid]), cpu_seconds(proxy)
            for number in range(1, 1 + CHURN_CHANGES):
                change(number)
                time.sleep(_SECONDS_BETWEEN_CHANGES)
            it.wait_for_log(f'"events": {1 + CHURN_CHANGES}}}')
            upstream = cpu_seconds([apiserver.pid]) - before[0]
            own = cpu_seconds(proxy) - before[1]
    lab.api("DELETE", service)
    return {Figure.CHURN_CPU: upstream + own, Figure.CHURN_API_SERVER_CPU: upstream}
