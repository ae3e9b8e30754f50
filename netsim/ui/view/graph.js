// The graph. Vue builds it once; `draw` then changes only colours and classes, and the messages are two paths.

const VIRIDIS = [[68, 1, 84], [59, 82, 139], [33, 145, 140], [94, 201, 98], [253, 231, 37]];
const RANGE = 40; // dB from one end of the colour scale to the other
const SIZE = 1000;

function colour(share) {
  const at = Math.min(Math.max(share, 0), 0.9999) * (VIRIDIS.length - 1);
  const [low, high] = VIRIDIS.slice(Math.floor(at));
  return `rgb(${low.map((value, i) => Math.round(value + (at % 1) * (high[i] - value)))})`;
}

function mark(elements, marks) {
  for (const [name, numbers] of Object.entries(marks)) {
    const marked = new Set(numbers);
    elements.forEach((element, n) => element.classList.toggle(name, marked.has(n)));
  }
}

export default {
  template: `
    <div class="graph">
      <svg ref="svg" :viewBox="box.join(' ')" :style="{ '--r': r + 'px' }" @click="pick($event, [])"
           @wheel.prevent="zoom" @pointerdown="dragged = 0" @pointermove="drag" @dblclick="fit">
        <g v-for="([a, b], n) in drawing.pairs" class="link" :data-link="n" @click.stop="pick($event, [a, b])">
          <path class="halo" :d="'M' + at[a] + 'L' + at[b]" />
          <path class="wire" :d="'M' + at[a] + 'L' + at[b]" />
        </g>
        <path ref="dots" class="dots" />
        <path ref="lost" class="lost" />
        <g v-for="(id, k) in drawing.ids" class="agent" :data-agent="k" :transform="'translate(' + at[k] + ')'"
           @click.stop="pick($event, [k])">
          <title>{{ id }}</title>
          <rect :x="-1.25 * r" :y="-1.25 * r" :width="2.5 * r" :height="2.5 * r" transform="rotate(45)" />
          <circle :r="r" />
          <path :d="cross(0, 0, 0.5 * r)" />
          <text v-if="labelled" :x="1.1 * r" :y="-1.1 * r">{{ id.length > 16 ? id.slice(0, 15) + '…' : id }}</text>
        </g>
      </svg>
      <div class="legend">
        <span>squared error {{ drawing.hottest - ${RANGE} }} <i :style="{ background: scale }"></i> {{ drawing.hottest }} dB</span>
        <span><b>•</b> message</span>
        <span><b class="lost">×</b> lost</span>
        <span><b class="corrupt">◆</b> corrupt</span>
        <span v-for="name in ['tapped', 'cut', 'down']">
          <svg viewBox="0 0 28 10"><g :class="name"><path class="halo" d="M0 5H28" /><path class="wire" d="M0 5H28" /></g></svg>
          {{ name }}
        </span>
      </div>
    </div>`,
  props: { drawing: Object },
  emits: ["pick"],
  data: () => ({ box: [0, 0, SIZE, SIZE], magnified: 1, scale: `linear-gradient(to right, ${VIRIDIS.map((c) => `rgb(${c})`)})` }),
  computed: {
    at() {
      return this.drawing.places.map(([x, y]) => [SIZE * x, -SIZE * y]);
    },
    r() {
      return Math.min(22, 150 / Math.sqrt(this.drawing.ids.length)) / Math.sqrt(this.magnified);
    },
    labelled() {
      return this.drawing.ids.length <= 60 * this.magnified ** 2;
    },
  },
  mounted() {
    this.agents = [...this.$refs.svg.querySelectorAll(".agent")];
    this.links = [...this.$refs.svg.querySelectorAll(".link")];
    this.fit();
  },
  methods: {
    draw(state) {
      const coldest = this.drawing.hottest - RANGE;
      this.agents.forEach((agent, k) => agent.querySelector("circle").setAttribute("fill", colour((state.errors[k] - coldest) / RANGE)));
      mark(this.agents, state.agents);
      mark(this.links, state.links);
      cancelAnimationFrame(this.request);
      this.move(state, performance.now());
    },
    // Between states the messages go on at the rate at which time has been passing.
    move(state, received) {
      const now = state.now + state.rate * Math.min((performance.now() - received) / 1000, 0.1);
      let [dots, lost] = ["", ""];
      for (const [a, b, start, end, isLost] of state.messages) {
        const share = end > start ? (now - start) / (end - start) : 0.4;
        if (share > (isLost ? 0.6 : 1)) continue;
        const [x, y] = this.at[a].map((from, i) => from + share * (this.at[b][i] - from));
        if (isLost) lost += this.cross(x, y, 0.25 * this.r);
        else dots += `M${x.toFixed(1)} ${y.toFixed(1)}h0`;
      }
      this.$refs.dots?.setAttribute("d", dots);
      this.$refs.lost?.setAttribute("d", lost);
      if (state.rate && performance.now() - received < 100) this.request = requestAnimationFrame(() => this.move(state, received));
    },
    cross: (x, y, s) => `M${x - s} ${y - s}l${2 * s} ${2 * s}m0 ${-2 * s}l${-2 * s} ${2 * s}`,
    pick(event, agents) {
      if (this.dragged > 5) return;
      for (const element of [...this.agents, ...this.links]) element.classList.toggle("picked", element === event.currentTarget);
      this.$emit("pick", agents);
    },
    fit() {
      this.magnified = 1;
      const [width, height] = [0, 1].map((i) => SIZE * Math.max(...this.drawing.places.map((place) => place[i])));
      const margin = 3 * this.r + 20;
      this.box = [(width - SIZE) / 2 - margin, -height - margin, SIZE + 2 * margin, height + 2 * margin];
    },
    zoom(event) {
      const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(this.$refs.svg.getScreenCTM().inverse());
      const magnified = Math.min(Math.max(this.magnified * Math.exp(-event.deltaY / 500), 1), 50);
      const [left, top, width, height] = this.box;
      const factor = this.magnified / magnified;
      this.magnified = magnified;
      this.box = [x + (left - x) * factor, y + (top - y) * factor, width * factor, height * factor];
    },
    drag(event) {
      if (event.buttons !== 1) return;
      const pixels = this.$refs.svg.getScreenCTM().a;
      this.dragged += Math.abs(event.movementX) + Math.abs(event.movementY);
      this.box[0] -= event.movementX / pixels;
      this.box[1] -= event.movementY / pixels;
    },
  },
};
