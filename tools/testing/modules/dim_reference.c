// SPDX-License-Identifier: GPL-2.0

/* Compiles lib/dim of the kernel's source as dim_reference.h describes it. */

#include <linux/ktime.h>
#include <linux/module.h>
#include <linux/workqueue.h>

ktime_t c_dim_now;
unsigned int c_dim_scheduled;

#define ktime_get() c_dim_now

#define dim_calc_stats c_dim_calc_stats
#define dim_on_top c_dim_on_top
#define dim_park_on_top c_dim_park_on_top
#define dim_park_tired c_dim_park_tired
#define dim_turn c_dim_turn
#define net_dim c_net_dim
#define net_dim_free_irq_moder c_net_dim_free_irq_moder
#define net_dim_get_def_rx_moderation c_net_dim_get_def_rx_moderation
#define net_dim_get_def_tx_moderation c_net_dim_get_def_tx_moderation
#define net_dim_get_rx_irq_moder c_net_dim_get_rx_irq_moder
#define net_dim_get_rx_moderation c_net_dim_get_rx_moderation
#define net_dim_get_tx_irq_moder c_net_dim_get_tx_irq_moder
#define net_dim_get_tx_moderation c_net_dim_get_tx_moderation
#define net_dim_init_irq_moder c_net_dim_init_irq_moder
#define net_dim_set_rx_mode c_net_dim_set_rx_mode
#define net_dim_set_tx_mode c_net_dim_set_tx_mode
#define net_dim_setting c_net_dim_setting
#define net_dim_work_cancel c_net_dim_work_cancel
#define rdma_dim c_rdma_dim

#include <linux/dim.h>
#include <linux/rtnetlink.h>

#define schedule_work(work) c_dim_scheduled++
#undef EXPORT_SYMBOL
#define EXPORT_SYMBOL(symbol)
#undef MODULE_DESCRIPTION
#define MODULE_DESCRIPTION(text)
#undef MODULE_LICENSE
#define MODULE_LICENSE(text)

#include <dim.c>
#include <net_dim.c>
#include <rdma_dim.c>
