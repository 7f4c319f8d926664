/* Approximate Gaussian elimination of a graph's Laplacian (Kyng and Sachdeva, 2016).
 *
 * To eliminate a node exactly would join all its neighbours. In place of that clique goes a random
 * tree with the same expected weights (Gao, Kyng and Spielman, 2023), so the edges never grow in
 * number. Nodes of least degree go first, and for those of degree two or less nothing is lost.
 */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "effects.h"

#define SORTED_BY_INSERTION 24

/* Half of an edge, in the list of the node that it leaves. Halves 2k and 2k + 1 are twins. */
typedef struct {
    int64_t next;
    int32_t to;
} half;

typedef struct {
    double weight;
    int64_t half;
    int32_t node;
} link;

typedef struct {
    int64_t head, degree;
    int32_t earlier, later; /* in the queue of its degree */
    int32_t place;          /* among the links in hand; or -1 */
} node;

typedef struct {
    int64_t n_nodes, n_halves, least_degree;
    node *nodes;
    half *halves;
    double *weights; /* of each edge; zero once it has gone */
    int32_t *queues; /* the first node of each degree, up to n_nodes */
    link *links;
    uint64_t random; /* its seed is fixed, so that results repeat */
} graph;

static int64_t queue_of(const graph *g, int32_t v)
{
    return g->nodes[v].degree < g->n_nodes ? g->nodes[v].degree : g->n_nodes;
}

static void enqueue(graph *g, int32_t v)
{
    const int64_t queue = queue_of(g, v);
    g->nodes[v].earlier = -1, g->nodes[v].later = g->queues[queue];
    if (g->queues[queue] >= 0) g->nodes[g->queues[queue]].earlier = v;
    g->queues[queue] = v;
    if (queue < g->least_degree) g->least_degree = queue;
}

static void dequeue(graph *g, int32_t v)
{
    const node *n = g->nodes + v;
    *(n->earlier < 0 ? g->queues + queue_of(g, v) : &g->nodes[n->earlier].later) = n->later;
    if (n->later >= 0) g->nodes[n->later].earlier = n->earlier;
}

static void attach(graph *g, int64_t h, int32_t from, int32_t to)
{
    g->halves[h].next = g->nodes[from].head, g->halves[h].to = to;
    g->nodes[from].head = h;
    g->nodes[from].degree++;
}

/* Add to the links in hand. Returns whether the node is new among them. */
static bool add_link(graph *g, int64_t *count, int32_t v, double weight, int64_t h)
{
    const bool is_new = g->nodes[v].place < 0;
    if (is_new) g->links[g->nodes[v].place = (int32_t)(*count)++] = (link){0, h, v};
    g->links[g->nodes[v].place].weight += weight;
    return is_new;
}

static int by_weight(const void *a, const void *b)
{
    const link *x = a, *y = b;
    return x->weight != y->weight ? (x->weight > y->weight) * 2 - 1 : x->node - y->node;
}

/* Sort the links, lightest first, and replace each weight by the sum from there on. */
static void order_links(graph *g, int64_t count)
{
    link *links = g->links;
    if (count > SORTED_BY_INSERTION) qsort(links, (size_t)count, sizeof *links, by_weight);
    for (int64_t i = 0; i < count; i++) {
        const link own = links[i];
        int64_t k = i;
        for (; k && links[k - 1].weight > own.weight; k--) links[k] = links[k - 1];
        links[k] = own;
        g->nodes[own.node].place = -1;
    }
    for (int64_t i = count - 1; i-- > 0;) links[i].weight += links[i + 1].weight;
}

/* Link i stands for all its pairs with later ones. Returns one of those, picked by weight. */
static int32_t pick_partner(graph *g, int64_t i, int64_t count, double *weight)
{
    const link *links = g->links;
    const double rest = links[i + 1].weight, mark = gd_uniform(&g->random) * rest;
    int64_t low = i + 1, high = count - 1;
    while (low < high) {
        const int64_t middle = (low + high + 1) / 2;
        if (links[middle].weight > mark)
            low = middle;
        else
            high = middle - 1;
    }
    *weight = (links[i].weight - rest) * (rest / links[0].weight);
    return links[low].node;
}

/* The groups are eliminated first, and leave only their trees. */
static void join_groups(graph *g, const gd_cells *cells, int64_t n_groups, int other, int64_t first)
{
    for (const int32_t *group = cells->groups; group < cells->groups + n_groups; group++) {
        int64_t count = 0;
        for (int64_t i = cells->starts[*group]; i < cells->starts[*group + 1]; i++) {
            const int32_t v = cells->codes[i * cells->n_others + other] - (int32_t)first;
            add_link(g, &count, v, cells->weights[i], 0);
        }
        order_links(g, count);
        for (int64_t i = 0; i + 1 < count; i++, g->n_halves += 2) {
            const int32_t partner = pick_partner(g, i, count, g->weights + g->n_halves / 2);
            g->weights[g->n_halves / 2] = fmax(g->weights[g->n_halves / 2], DBL_MIN);
            attach(g, g->n_halves, g->links[i].node, partner);
            attach(g, g->n_halves + 1, partner, g->links[i].node);
        }
    }
}

/* Take a node's edges out of the graph and the queues, as links. Returns how many there are. */
static int64_t take_links(graph *g, int32_t v)
{
    int64_t count = 0;
    for (int64_t h = g->nodes[v].head; h >= 0; h = g->halves[h].next) {
        if (!g->weights[h / 2]) continue;
        const int32_t to = g->halves[h].to;
        if (add_link(g, &count, to, g->weights[h / 2], h)) dequeue(g, to);
        g->nodes[to].degree--;
        g->weights[h / 2] = 0;
    }
    order_links(g, count);
    return count;
}

/* Each new edge takes over the halves of an old one. The twin is in the right list already. */
static void plant_tree(graph *g, int64_t count)
{
    for (int64_t i = 0; i + 1 < count; i++) {
        const link *own = g->links + i;
        const int32_t partner = pick_partner(g, i, count, g->weights + own->half / 2);
        g->weights[own->half / 2] = fmax(g->weights[own->half / 2], DBL_MIN);
        g->halves[own->half ^ 1].to = partner;
        g->nodes[own->node].degree++;
        attach(g, own->half, partner, own->node);
    }
    for (int64_t i = 0; i < count; i++) enqueue(g, g->links[i].node);
}

static gd_status eliminate_all(graph *g, gd_elimination *e)
{
    for (int32_t v = 0; v < g->n_nodes; v++) enqueue(g, v);
    for (int64_t k = 0, n_shares = 0, room = 0; k < g->n_nodes; k++) {
        while (g->queues[g->least_degree] < 0) g->least_degree++;
        const int32_t v = e->order[k] = g->queues[g->least_degree];
        dequeue(g, v);
        const int64_t count = take_links(g, v);
        if (n_shares + count > room) {
            room = 2 * (n_shares + count) + g->n_nodes;
            gd_neighbour *shares = realloc(e->shares, (size_t)room * sizeof *shares);
            if (!shares) return GDCORE_NO_MEMORY;
            e->shares = shares;
        }
        const link *links = g->links;
        e->reciprocals[k] = count && links[0].weight > 1e-280 ? 1 / links[0].weight : 0;
        for (int64_t i = 0; i < count; i++) {
            const double own = links[i].weight - (i + 1 < count ? links[i + 1].weight : 0);
            e->shares[n_shares++] = (gd_neighbour){links[i].node, own / links[0].weight};
        }
        e->stops[k] = n_shares;
        plant_tree(g, count);
    }
    return GDCORE_OK;
}

gd_status gd_eliminate(const gd_cells *cells, int64_t n_groups, int other, int64_t first,
                       int64_t n_nodes, gd_elimination *e)
{
    int64_t most_edges = 0;
    for (const int32_t *group = cells->groups; group < cells->groups + n_groups; group++)
        most_edges += cells->starts[*group + 1] - cells->starts[*group] - 1;
    const size_t n = (size_t)n_nodes;
    *e = (gd_elimination){n_nodes, malloc(n * sizeof *e->order), malloc(n * sizeof *e->stops),
                          malloc(n * sizeof *e->reciprocals)};
    gd_workspace work = {0};
    graph g = {.n_nodes = n_nodes,
               .nodes = gd_take(&work, n_nodes * (int64_t)sizeof(node) / 8),
               .halves = gd_take(&work, 2 * most_edges * (int64_t)sizeof(half) / 8),
               .weights = gd_take(&work, most_edges),
               .queues = gd_take(&work, n_nodes / 2 + 1),
               .links = gd_take(&work, n_nodes * (int64_t)sizeof(link) / 8)};

    gd_status status = e->order && e->stops && e->reciprocals ? gd_taken(&work) : GDCORE_NO_MEMORY;
    if (status == GDCORE_OK) {
        for (int64_t v = 0; v < n_nodes; v++) g.nodes[v] = (node){.head = -1, .place = -1};
        memset(g.queues, -1, (n + 1) * sizeof *g.queues);
        join_groups(&g, cells, n_groups, other, first);
        status = eliminate_all(&g, e);
    }
    gd_release(&work);
    return status;
}

void gd_back_substitute(const gd_elimination *e, double *batches)
{
    const gd_neighbour *share = e->shares;
    for (int64_t k = 0; k < e->n_nodes; k++) {
        double *own = batches + e->order[k] * GD_BATCH, value[GD_BATCH];
        memcpy(value, own, sizeof value);
        for (int64_t i = k ? e->stops[k - 1] : 0; i < e->stops[k]; i++)
            for (int c = 0; c < GD_BATCH; c++)
                batches[share[i].node * GD_BATCH + c] += share[i].weight * value[c];
        for (int c = 0; c < GD_BATCH; c++) own[c] = value[c] * e->reciprocals[k];
    }
    for (int64_t k = e->n_nodes - 1; k >= 0; k--) {
        double *own = batches + e->order[k] * GD_BATCH, value[GD_BATCH];
        memcpy(value, own, sizeof value);
        for (int64_t i = k ? e->stops[k - 1] : 0; i < e->stops[k]; i++)
            for (int c = 0; c < GD_BATCH; c++)
                value[c] += share[i].weight * batches[share[i].node * GD_BATCH + c];
        memcpy(own, value, sizeof value);
    }
}

void gd_free_elimination(gd_elimination *e)
{
    free(e->shares);
    free(e->reciprocals);
    free(e->stops);
    free(e->order);
}
