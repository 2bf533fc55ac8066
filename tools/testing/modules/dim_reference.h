/* SPDX-License-Identifier: GPL-2.0 */

/* The kernel's C DIM library under other names, with a clock that its caller sets. */

#include <linux/dim.h>

extern ktime_t c_dim_now;
extern unsigned int c_dim_scheduled;

typeof(rdma_dim) c_rdma_dim;
typeof(net_dim) c_net_dim;
typeof(dim_on_top) c_dim_on_top;
typeof(dim_turn) c_dim_turn;
typeof(dim_park_on_top) c_dim_park_on_top;
typeof(dim_park_tired) c_dim_park_tired;
typeof(net_dim_get_rx_moderation) c_net_dim_get_rx_moderation;
typeof(net_dim_get_tx_moderation) c_net_dim_get_tx_moderation;
typeof(net_dim_get_def_rx_moderation) c_net_dim_get_def_rx_moderation;
typeof(net_dim_get_def_tx_moderation) c_net_dim_get_def_tx_moderation;
