"""The output that posts each event to a URL."""

import hmac
import time
from http import HTTPStatus

import httpx2

from streamer import __version__
from streamer.output_settings import Webhook
from streamer.outputs.delivery import DeliveryError, Output, create_tls_context
from streamer.outputs.images import attach_images
from streamer.protocol.replies import Json
from streamer.protocol.serialization import encode_json
from streamer.service.dispatcher import Service

MAX_RETRY_DELAY_S = 60.0


class WebhookOutput(Output):
    """Posts one event at a time to `webhook`, which is item `number` of the setting, counted from 1."""

    def __init__(self, service: Service, webhook: Webhook, number: int) -> None:
        self._webhook = webhook
        self._url = webhook.url.get_secret_value()
        super().__init__(service, webhook.compute_key(), f"webhook-{number}", webhook.topics, MAX_RETRY_DELAY_S)

    def _deliver_events(self) -> None:
        headers = {"Content-Type": "application/json", "User-Agent": f"castlist/{__version__}"}
        timeout_s = self._webhook.timeout_s
        with httpx2.Client(headers=headers, timeout=timeout_s, verify=create_tls_context(), trust_env=False) as client:
            while True:
                self._wake_event.clear()
                is_stopping = self._stop_event.is_set()
                if events := self._read_events(1):
                    self._deliver_event(client, events[0])
                    self._acknowledge_events(events[0]["seq"])
                self._set_error(None)
                if not events:
                    if is_stopping:
                        return
                    self._wake_event.wait()

    def _deliver_event(self, client: httpx2.Client, event: Json) -> None:
        message = attach_images(self._database, event) if self._webhook.images else event
        status = self._post_message(client, message)
        if status == HTTPStatus.REQUEST_ENTITY_TOO_LARGE and message != event:
            status = self._post_message(client, event)
        if status == HTTPStatus.REQUEST_ENTITY_TOO_LARGE:
            self._count_oversized_event(event)
        elif httpx2.codes.is_redirect(status):
            raise DeliveryError(f"HTTP status {status}; redirects are not followed, so configure the final URL")
        elif not httpx2.codes.is_success(status):
            raise DeliveryError(f"HTTP status {status}")

    def _post_message(self, client: httpx2.Client, message: Json) -> int:
        """Post `message` with its signature, and return the status code. The response body is not read."""
        body = encode_json(message | {"sent_s": round(time.time(), 3)}).encode()
        headers = {"X-Castlist-Topic": message["topic"]}
        if secret := self._webhook.secret:
            digest = hmac.digest(secret.get_secret_value().encode(), body, "sha256")
            headers["X-Castlist-Signature"] = f"sha256={digest.hex()}"
        try:
            with client.stream("POST", self._url, content=body, headers=headers) as response:
                return response.status_code
        except httpx2.TimeoutException:
            raise DeliveryError(f"no response within timeout_s={self._webhook.timeout_s:g}") from None
        except httpx2.NetworkError as error:
            raise DeliveryError(f"the connection failed: {error}") from None
        except httpx2.RemoteProtocolError:  # Its text quotes the response, which may echo the URL.
            raise DeliveryError("the receiver sent no valid HTTP response") from None
