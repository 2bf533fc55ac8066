/* SPDX-License-Identifier: GPL-2.0 */

#include <linux/dim.h>

/* bindgen cannot see through BIT(). */
static const u8 DIM_FLAG_RX = DIM_PROFILE_RX;
static const u8 DIM_FLAG_TX = DIM_PROFILE_TX;

struct dim_irq_moder **dimlib_irq_moder(struct net_device *dev);
void dimlib_init_work(struct work_struct *work, work_func_t func);
void dimlib_schedule_work(struct work_struct *work);
void dimlib_free_profiles(struct dim_cq_moder *profiles);
