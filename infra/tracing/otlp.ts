import { ROOT_CONTEXT, SpanKind, SpanStatusCode, trace } from "@opentelemetry/api";
import { parseKeyPairsIntoRecord, parseTraceParent } from "@opentelemetry/core";
import { OTLPTraceExporter } from "@opentelemetry/exporter-trace-otlp-proto";
import { resourceFromAttributes } from "@opentelemetry/resources";
import {
  BatchSpanProcessor,
  RandomIdGenerator,
  TraceIdRatioBasedSampler,
  TracerProvider,
} from "@opentelemetry/sdk-trace";
import type { Logger } from "../../shared/log.ts";
import { SECOND } from "../../shared/time.ts";
import { rootOf, type Spans } from "../../shared/trace.ts";

export interface OtlpSettings {
  endpoint: URL;
  headers: string | undefined;
  service: string | undefined;
  attributes: string | undefined;
  /** The share of traces to keep, from 0 to 1. */
  share: number;
}

/** A collector that is down holds an invocation up for no longer than this. */
const TIMEOUT = 2 * SECOND;

export function otlpSpans(
  { endpoint, headers, service, attributes, share }: OtlpSettings,
  log: Logger,
): Spans {
  const random = new RandomIdGenerator();
  let given: { traceId: string; spanId: string } | null = null;
  const exporter = new OTLPTraceExporter({
    url: endpoint.href,
    headers: parseKeyPairsIntoRecord(headers),
    timeoutMillis: TIMEOUT,
  });
  const provider = new TracerProvider({
    resource: resourceFromAttributes({
      "service.name": "reroll",
      ...parseKeyPairsIntoRecord(attributes),
      ...(service && { "service.name": service }),
    }),
    // It goes by the trace's ID alone, so all functions agree.
    sampler: new TraceIdRatioBasedSampler(share),
    idGenerator: {
      generateTraceId: () => given?.traceId ?? random.generateTraceId(),
      generateSpanId: () => given?.spanId ?? random.generateSpanId(),
    },
    spanProcessors: [new BatchSpanProcessor({ exporter, scheduledDelayMillis: SECOND })],
  });
  const tracer = provider.getTracer("reroll");
  return {
    start(name, traceparent, attributes) {
      const parent = traceparent && parseTraceParent(traceparent);
      const context = parent
        ? trace.setSpanContext(ROOT_CONTEXT, { ...parent, isRemote: true })
        : ROOT_CONTEXT;
      const span = tracer.startSpan(name, { kind: SpanKind.CONSUMER, attributes }, context);
      const { traceId, spanId, traceFlags } = span.spanContext();
      return {
        traceparent: `00-${traceId}-${spanId}-0${traceFlags}`,
        end: (failed) => span.setStatus({ code: failed ? SpanStatusCode.ERROR : SpanStatusCode.UNSET }).end(),
      };
    },
    root(name, id, attributes) {
      given = parseTraceParent(rootOf(id));
      tracer.startSpan(name, { kind: SpanKind.PRODUCER, attributes }, ROOT_CONTEXT).end();
      given = null;
    },
    flush: () =>
      provider.forceFlush().catch((errors: unknown) => {
        // An HTTP status, or a code such as ECONNREFUSED.
        const { code } = Object([errors].flat()[0]);
        log.warn("Could not export spans", { collector: endpoint.origin, code });
      }),
  };
}
