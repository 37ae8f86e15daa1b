// The viewer's styles are in a script, so that one text serves SVG and HTML.
const VIEWER_STYLE = `
.whole-window { height: 100%; overflow: auto; padding: 0 12px; box-sizing: border-box; background: #fff }
.viewer { font: 14px/1.4 system-ui, sans-serif; color: #1c1c1c; margin: 1em 0 }
.viewer h2 { font-size: 18px; margin: 0; border: 0; overflow-wrap: anywhere }
.viewer p { margin: .15em 0; overflow-wrap: anywhere }
.viewer .note, .viewer .how { color: #555 }
.viewer .empty { font-weight: bold; margin-top: .8em }
.viewer .bar { position: sticky; top: 0; z-index: 1; background: #fff; padding: 6px 0 2px }
.viewer .bar > div:first-child { display: flex; flex-wrap: wrap; gap: 4px 10px; align-items: baseline }
.viewer input { font: 13px monospace; width: 22em; max-width: 100%; box-sizing: border-box; padding: 3px 6px }
.viewer button { font: inherit; cursor: pointer }
.viewer .details, .viewer .graph text, .viewer .name { font: 12px "DejaVu Sans Mono", Menlo, Consolas, monospace }
.viewer .details { display: flex; white-space: pre; margin-top: 6px }
.viewer .details span:first-child { overflow: hidden; text-overflow: ellipsis }
.viewer .graph { max-height: 62vh; overflow: hidden scroll; background: #fcfbf9; outline: 1px solid #e6e6e6 }
.viewer .graph:focus-visible { outline: 2px solid #0550ae }
.viewer .graph svg { display: block }
.viewer .graph text { fill: #1c1c1c; white-space: pre; pointer-events: none }
.viewer .boxes g { cursor: pointer; scroll-margin: 80px }
.viewer .boxes rect { stroke: #fcfbf9; stroke-width: .4 }
.viewer .boxes g:hover rect { stroke: #000; stroke-width: 1 }
.viewer .graph:focus-visible .cursor rect { stroke: #000; stroke-width: 2 }
.viewer .boxes .match rect { fill: #d98cf5 }
.viewer .outer { opacity: .55 }
.viewer summary { font-weight: bold; margin-top: .8em; cursor: pointer }
.viewer table { border-collapse: collapse; margin: .4em 0 .8em; width: 100% }
.viewer th, .viewer td { padding: 1px .7em; text-align: right; white-space: nowrap; width: 9em;
  border-bottom: 1px solid #e6e6e6; font-variant-numeric: tabular-nums }
.viewer th:last-child, .viewer td:last-child { text-align: left; white-space: normal; width: auto }
.viewer th button, .viewer .name, .viewer .scope { border: 0; background: none; padding: 0; color: #0550ae;
  text-align: left; overflow-wrap: anywhere }
.viewer .name:hover, .viewer .scope { text-decoration: underline }
.viewer [aria-pressed=true]::after { content: " ▼" }
`;
