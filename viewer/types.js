// What Rust sends to the page. Times are nanoseconds since the run began.

/**
 * @typedef {{name: string|null, position: string, brief: string, is_caller: boolean, is_library: boolean}} Frame
 * @typedef {{lane: number, time: number}} SpanId
 * @typedef {"launch"|"transfer"|"wait"|"build"|"other"|"failed"|"in_flight"|"queued"|"range"|"untimed"} SpanClass
 * @typedef {{name: string, class: SpanClass, kernel: string|null}} Tag
 * @typedef {"ranges"|"calls"|"untimed"|"running"|"waiting"|"depth"|"memory"} LaneKind
 * @typedef {{process: number, kind: LaneKind, owner: number, depth: number, name: string, tid: number|null}} Lane
 * @typedef {[start: number, length: number, tag: number, ...merged: number[]]} Slice As in src/view/lanes.rs.
 * @typedef {{slices: Slice[], marks: Slice[]}} Picture
 * @typedef {{end: number, lanes: Lane[], highest: number[], tags: Tag[], classes: SpanClass[],
 *   backtraces: {frames: Frame[], names: string[], stacks: {frames: number[], path: number[]}[], by_tag: (number|null)[]},
 *   minimap: {host: number[], device: number[], untimed: number[], marks: SpanId[]}}} Timeline
 * @typedef {{name: string, on_device: boolean, count: number, failures: number, total_ns: number|null, is_estimate?: boolean,
 *   untimed?: number}} Total
 */

/**
 * @typedef {{span_id: SpanId, duration_ns: number|null}} Placed
 * @typedef {Placed & {tag: number, name: string, text: string, is_failed: boolean, uses: [string, string][]}} CallLine
 * @typedef {CallLine & {status: string|null, status_code: number|null, pid: number, tid: number, args: [string, string][],
 *   kernel: string|null, kernel_names: string[], kernel_args: [string, string][], objects: [string, number][], causes: [string, string|null][],
 *   awaited: {event: string, is_user_event: boolean, start_ns: number|null}[], awaited_count: number}} CallDetail
 * @typedef {{call: CallDetail, command: Placed|null, waits: {from: SpanId, to: SpanId}[]}} Selection
 * @typedef {{call: Placed & {tag: number}, command: Placed|null}} Located
 * @typedef {{finding: Finding, ends: Located[]}} Hazard
 * @typedef {{function: string, kernel: string, thread: string, process: string, from: string, to: string, failed: boolean,
 *   ran: [number, number]|null, tags: number[]|null}} Filter
 */

/**
 * @typedef {{is_error: boolean, message: string, file: string|null, line: number, column: number|null, source_line: string|null}} Diagnostic
 * @typedef {{headline: string, is_error: boolean, kind: string, name: string, status: number|null, status_name: string|null,
 *   count: number, start_ns: number, causes: {text: string, help: string|null}[], possible_causes: string[],
 *   notes: {text: string, start_ns: number|null}[], builds: {device: string, log: string, diagnostics: Diagnostic[]}[],
 *   follows: number|null, backtrace: Frame[], fate: string|null, hazard?: {name: string}|null, other?: {start_ns: number}|null}} Finding
 * @typedef {{headline: string, label: string, is_growth: boolean, is_proven: boolean, first: string, start_ns: number, end_ns: number, count: number,
 *   backtrace: Frame[], retains: {name: string, count: number, caller: string}[]}} Leak
 * @typedef {{text: string, is_cut: boolean}} TruncatedText
 * @typedef {{id: string, origin: string, start_ns: number, state: string, options: string|null, kernels: string[],
 *   files: {path: string|null, source: TruncatedText}[], logs: {device: string, log: TruncatedText}[], diagnostics: Diagnostic[]}} Program
 */

/**
 * @typedef {{count: number, total_ns: number, median_ns: number, p99_ns: number, max_ns: number, first_start_ns: number}} Spread
 * @typedef {Spread & {timed: number, is_estimate: boolean, histogram: [number, number][]}} DeviceTime
 * @typedef {DeviceTime & {name: string, share: number, queue_wait_ns: number, local_bytes: number|null, private_bytes: number|null}} Kernel
 * @typedef {DeviceTime & {direction: string, size: string, bytes: number, bytes_per_second: number|null}} Transfer
 * @typedef {{evidence: string, help: string, saving_ns: number, share: number, function: string, start_ns: number}} Advice
 * @typedef {{calls: number, failures: number, span_ns: number, devices: string[], peak_memory_bytes: number, wall: {total_ns: number},
 *   commands: {total: number}, advice: Advice[], kernels: Kernel[], transfers: Transfer[], ranges: (Spread & {name: string})[],
 *   functions: {name: string, count: number, total_ns: number, share: number}[]}} Report
 * @typedef {{name: string, has_stack: boolean, function: string, calls: number, host_ns: number, device_ns: number, is_estimate: boolean,
 *   launches: number, bytes: number, peak_bytes: number, children?: Caller[]}} Caller
 * @typedef {{is_whole: boolean, gaps: {kind: string, text: string}[]}} Coverage
 * @typedef {{run: {command: string, ending: string, status: number|null, findings: string[], coverage: Coverage}, report: Report,
 *   deaths: string[], errors_verdict: string, leaks_verdict: string, leaks_caveat: string|null, running: Finding[],
 *   steering: string[], wall: [string, number][], commands_line: string|null, errors: Finding[], probes: Finding[],
 *   probes_line: string|null, leaks: Leak[], programs: Program[], processes: {name: string, pid: number}[],
 *   possible_hazards: Finding[], possible_hazards_line: string|null, advice_callers: string[], qualifier: string, function_names: string[],
 *   callers: {table: Caller[], tree: Caller[]}, no_advice: string, kernel_notes: string[],
 *   is_growing: boolean, omitted?: string[], timeline: Timeline}} Overview
 */

/**
 * Where answers come from: the server, or the snapshot in an exported file.
 * @typedef {object} Source
 * @property {boolean} lacksCalls Whether it has the details of only some calls.
 * @property {(onProgress: (share: number, hasPreview: boolean) => void) => Promise<Overview>} overview
 * @property {(lanes: number[], from: number, to: number, width: number) => Promise<Picture[]>} pictures
 * @property {(from: number, to: number) => Promise<Total[]|null>} totals
 * @property {(filter: Filter, at: {first?: number, time?: number}, count: number) => Promise<{total: number, first: number, rows: CallLine[]}>} rows
 * @property {(lane: number|null, time: number) => Promise<Selection|null>} selection
 * @property {(times: number[]) => Promise<(Located|null)[]>} locate
 * @property {(process: number, object: string, made: number) => Promise<{total: number, rows: CallLine[]}>} history
 * @property {(() => Promise<unknown>)} [reload]
 */

export {};
