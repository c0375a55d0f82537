/* A qemu plugin that counts the instructions of a program with one thread. qemu's packages ship no header for it. */
#include <inttypes.h>
#include <stddef.h>
#include <stdio.h>

struct block;
size_t qemu_plugin_tb_n_insns(const struct block *block);
void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t plugin, void (*translated)(uint64_t, struct block *));
void qemu_plugin_register_vcpu_tb_exec_cb(struct block *block, void (*entered)(unsigned, void *), int flags, void *data);
void qemu_plugin_register_atexit_cb(uint64_t plugin, void (*ended)(uint64_t, void *), void *data);

int qemu_plugin_version = 2;
static uint64_t total;

static void add_block(unsigned cpu, void *length) { total += (uintptr_t)length; }

static void watch_block(uint64_t plugin, struct block *block) {
    qemu_plugin_register_vcpu_tb_exec_cb(block, add_block, 0, (void *)qemu_plugin_tb_n_insns(block));
}

static void report(uint64_t plugin, void *data) { fprintf(stderr, "\ninstructions: %" PRIu64 "\n", total); }

int qemu_plugin_install(uint64_t plugin, const void *info, int count, char **arguments) {
    qemu_plugin_register_vcpu_tb_trans_cb(plugin, watch_block);
    qemu_plugin_register_atexit_cb(plugin, report, NULL);
    return 0;
}
